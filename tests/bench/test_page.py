"""The page in a browser, as a reader uses it."""

import json
import shutil

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
ODD = "<img src=x>'\"\rskin"
LONG = "vit_small_patch14_dinov2.lvd142m"


@pytest.fixture(scope="module")
def address(shared_board):
    board = shared_board
    (board.runs / "cards.json").write_text(json.dumps({"format_version": 1, "any": {"zach*": "card.html"}}))
    models = [
        ({}, 0.5),
        ({"model": "hzachvit_klein", "curvature": 1.0}, 0.6),
        ({"model": LONG, "pretrained": True}, 0.7),
        ({"teacher": "resnet18", "data": {"taught": 5200}}, 0.8),
        ({"model": "zachbase_abmil"}, 0.4),
    ]
    board(
        *(
            (changes | {"dataset": dataset, "shots": 50}, 1 - test, [test, test + 0.02])
            for dataset in ("blood", "breast", ODD)
            for changes, test in models
        ),
        ({"dataset": "blood", "shots": 10}, 0.5, [0.5]),
    )
    (board.out / "card.html").write_text("<h1>A card</h1>")
    return (board.out / "leaderboard.html").as_uri()


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture
def page(browser, address):
    page, problems = browser.new_page(viewport={"width": 1280, "height": 800}, offline=True), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url.endswith(".html") or problems.append(request.url))
    page.goto(address)
    yield page
    page.close()
    assert not problems


def titles(page):
    return page.locator("section:visible h3").all_inner_texts()


def column(page, title):
    """Of the first table that is shown."""
    table = page.locator("section:visible").first
    at = table.locator("thead th").all_text_contents().index(title) + 1
    return table.locator(f"tbody tr:visible > :nth-child({at})").all_inner_texts()


def charts(section):
    """Each chart's legend, and the heights of its marks."""
    section.locator("canvas").first.wait_for()
    return section.locator("canvas").evaluate_all(
        """canvases => canvases.map(Chart.getChart).map(chart => ({
            legend: chart.legend.legendItems.map(item => [item.text, item.strokeStyle]),
            labels: chart.data.labels,
            heights: chart.data.datasets.flatMap((set, at) => set.label ? chart.getDatasetMeta(at).data : [])
                .map(mark => mark.y),
        }))"""
    )


def test_a_data_sets_name_finds_its_tables_and_back_restores_the_filter(page):
    everything = titles(page)
    assert everything[0] == "Ranking, 50 shots"
    page.get_by_label("Filter").press_sequentially("Blood")
    assert {"blood, 50 shots", "blood, 10 shots"} <= set(titles(page)) and "breast, 50 shots" not in titles(page)
    found = titles(page)
    page.get_by_label("Protocol").select_option("10 shots")
    assert titles(page) == ["blood, 10 shots"]
    page.go_back()
    assert titles(page) == found and page.get_by_label("Protocol").input_value() == ""
    page.get_by_role("button", name="zachbase_abmil").first.click()
    page.get_by_role("link", name="Model card").first.click()
    page.get_by_role("heading", name="A card").wait_for()
    page.go_back()
    assert titles(page) == found and page.get_by_label("Filter").input_value() == "Blood"
    page.go_back()
    assert titles(page) == everything and page.get_by_label("Filter").input_value() == ""


def test_any_name_can_be_chosen_and_no_shown_column_is_empty(page):
    page.locator("select[name=set]").select_option(index=1)
    page.reload()
    assert titles(page) == ["<img src=x>'\" skin, 50 shots"]
    page.get_by_label("Filter").fill("abmil")
    cells = page.locator("tbody tr:visible > :visible").all_inner_texts()
    assert all(cells) and len(cells) == page.locator("thead th:visible").count() > 5
    page.get_by_label("Filter").fill("no such model")
    assert page.locator("output").inner_text() == "No row matches."


def test_a_first_sort_puts_the_best_first_and_empty_cells_last(page):
    page.locator("select[name=set]").select_option("blood")
    sort = page.locator("section:visible thead").first.get_by_role
    sort("button", name="validation").click()
    assert column(page, "validation") == ["0.600", "0.500", "0.400", "0.300", "0.200"]
    sort("button", name="test macro-F1").click()
    assert column(page, "#") == ["1", "2", "3", "4", "5"]
    for _ in range(2):
        sort("button", name="gain").click()
    assert column(page, "gain") == ["-0.100", "+0.100", "+0.200", "+0.300", ""]


def test_the_keyboard_alone_leads_from_the_filter_to_a_command_and_back(page):
    def tab_to(text):
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate(
                "text => [document.activeElement.name, document.activeElement.innerText].includes(text)", text
            ):
                return
        pytest.fail(f"Tab never reaches {text}")

    tab_to("q")
    page.keyboard.type("klein")
    tab_to("score")
    page.keyboard.press("Enter")
    assert page.locator("th[aria-sort=descending]").inner_text() == "score"
    tab_to("hzachvit_klein")
    page.keyboard.press("Enter")
    tab_to("breast, 50 shots")
    page.keyboard.press("Space")
    commands = page.locator(".command:visible").all_inner_texts()
    assert len(commands) == 2 and "--model hzachvit_klein --shots 50 --curvature 1.0 --no-pretrained" in commands[1]
    page.keyboard.press("Escape")
    assert page.evaluate("document.activeElement.innerText") == "hzachvit_klein"


@pytest.mark.parametrize("width", [390, 1280])
def test_it_fits_the_window_and_charts_can_be_read(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.reload()
    score = page.locator("tbody td[data-value]").nth(1).bounding_box()
    assert score["x"] + score["width"] <= width
    section = page.locator("section.dataset", has_text="breast, 50 shots")
    section.get_by_text("Charts").click()
    *dots, roc = charts(section)
    for chart in dots:
        assert [text for text, _ in chart["legend"]] == ["pretrained", "from scratch", "distilled"]
        heights = sorted(chart["heights"])
        assert len(heights) == 5 and all(heights[at + 1] - heights[at] > 12 for at in range(4))
    assert len(dots) == 2 and len({colour for _, colour in roc["legend"]}) == 4
    section.get_by_text("Choose curves").click()
    section.get_by_label("5. zachbase_abmil").check()
    assert charts(section)[-1]["legend"][-1][0] == "5. zachbase_abmil"
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    section.get_by_role("button", name=LONG).click()
    assert page.locator("dialog").evaluate("box => box.scrollWidth <= box.clientWidth && box.offsetWidth <= innerWidth")
    page.keyboard.press("Escape")
    page.get_by_label("Filter").fill("distilled")
    assert charts(section)[0]["labels"] == ["1. zachvit"]
