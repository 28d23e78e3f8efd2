import openpyxl
import pytest

from zachvit_timm.data.lung.manifest import read_manifest
from zachvit_timm.errors import InputError

CLEAN = "patient,view,path,label\n007,1,c/a,normal\n007,2,c/b,normal\n007,10,c/c,normal\n7,1,c/d,abnormal\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "c").mkdir()
    for name in "abcd":
        (tmp_path / "c" / name).touch()

    def read(text, **options):
        (tmp_path / "m.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_manifest(tmp_path / "m.csv", **options)

    return read


def test_ids_stay_text_and_paths_are_relative_to_the_manifest(read, tmp_path):
    first, second = read(CLEAN)
    assert (first.patient, first.views, second.patient, second.paths) == (
        "007",
        ["1", "2", "10"],
        "7",
        [str(tmp_path / "c/d")],
    )


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",2,", ",2.0,").replace("007,10", "\uff10\uff10\uff17,10"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        "\ufeffLung study, 2026\n\n" + CLEAN.replace("\n", "\n,,,\n"),
        CLEAN.replace("patient,view,path,label", "Patient ID, VIEW ,Path,Label,Notes").replace("c/", "c\\"),
        CLEAN.replace("c/c,normal", '"c/c", Normal '),
        "\n".join([CLEAN.splitlines()[0], *CLEAN.splitlines()[::-1]]),
    ],
)
def test_untidy_tables_equal_clean_ones(read, text):
    assert read(text) == read(CLEAN)


def test_xlsx_ids_keep_their_shown_zeros(read, tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("exams")
    for row in [["Lung study"], *(line.split(",") for line in CLEAN.splitlines())]:
        sheet.append([int(cell) if cell.isdigit() else cell for cell in row])
    for cell in ("A3", "A4", "A5"):
        sheet[cell].number_format = "000"
    book.save(tmp_path / "m.XLSX")
    assert read_manifest(tmp_path / "m.XLSX") == read(CLEAN)


def test_all_problems_are_listed_together(read):
    rows = [
        "p1,1,c/a,x,train,",
        "p1,2,gone.mp4,y,train,",
        "p2,1,c/b,x,train,",
        "P2,2,c/c,x,test,",
        "p3,1,c/d,,later,1 2 3",
        "p3,1,c/d,x,val,",
    ]
    with pytest.raises(InputError) as error:
        read("\n".join(["patient,view,path,label,split,roi", *rows]))
    expected = [
        "m.csv: 7 problems",
        "line 3: gone.mp4 does not exist",
        "p1 has conflicting labels: x (line 2) and y (line 3)",
    ]
    expected += [
        "p2 is in two splits",
        "line 6: the label is missing",
        "split 'later'",
        "region '1 2 3'",
        "repeats the view '1'",
    ]
    assert [part for part in expected if part not in str(error.value)] == []


def test_exams_regions_and_missing_labels(read):
    text = "patient,exam,view,path,x0,y0,x1,y1\np,day 1,1,c/a,1,2,30,40\np,day 2,1,c/b,,,,\n"
    assert [(exam.id, exam.regions) for exam in read(text, labelled=False)] == [
        ("p/day 1", ["1 2 30 40"]),
        ("p/day 2", [""]),
    ]
    with pytest.raises(InputError, match="has no label column"):
        read(text)
    with pytest.raises(InputError, match="line 3: the exam is empty"):
        read(text.replace("day 2", ""), labelled=False)
    with pytest.raises(InputError, match="line 5: the label is missing"):
        read(CLEAN.replace("abnormal", "#N/A"))
    with pytest.raises(InputError, match="not UTF-8"):
        read(CLEAN.encode("utf-16"))


def test_other_columns_are_carried_and_never_taken_for_a_region(read):
    lines = zip(CLEAN.splitlines(), ["region,left", "upper,y", "lower,y", "Lower,y", ",n"], strict=True)
    exams = read("\n".join(map(",".join, lines)))
    assert exams == read(CLEAN)
    assert [exam.others for exam in exams] == [{"region": "upper / lower", "left": "y"}, {"region": "", "left": "n"}]


def test_a_row_of_totals_is_left_out_but_a_forgotten_clip_is_not(read, caplog):
    assert read(CLEAN + "Total,4,,\n") == read(CLEAN) and "m.csv: line 6 names no clip" in caplog.text
    for row in ("007,3,,\n", "8,1,,normal\n"):
        with pytest.raises(InputError, match="line 6: the path is missing"):
            read(CLEAN + row)
