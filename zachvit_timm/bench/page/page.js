"use strict";
const { details, recipes, recipeFile } = JSON.parse(document.getElementById("data").textContent);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const shownRows = section => all("tbody tr:not([hidden])", section);
const figuresOf = row => JSON.parse(row.dataset.row);

// Strings among the children become text nodes, so names from records are never read as HTML.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// ---- Filter. It lives in the address, so that Back, reloading and a shared link all show the same rows.

const form = document.querySelector("header form");
const fields = all("[name]", form);

function applyFilter() {
  const [words, dataset, protocol] = [form.q.value.toLowerCase().split(/\s+/), form.set.value, form.protocol.value];
  for (const section of all("section")) {
    const heads = all("thead th", section);
    const sets = heads.filter(head => /^(on |\d+$)/.test(head.dataset.key));
    const around = [section.querySelector("h3"), ...sets].map(node => node.textContent).join(" ");
    for (const row of all("tbody tr", section)) {
      const text = [around, ...all("th, td:not([data-value])", row).map(cell => cell.textContent)].join(" ").toLowerCase();
      const fits = (!dataset || dataset === (row.dataset.set ?? section.dataset.set))
        && (!protocol || [protocol, ""].includes(section.dataset.protocol));
      row.hidden = !fits || !words.every(word => text.includes(word));
    }
    const rows = shownRows(section);
    section.hidden = !rows.length;
    heads.forEach((head, at) => {
      head.hidden = !rows.some(row => row.cells[at].textContent);
      for (const row of rows) row.cells[at].hidden = head.hidden;
    });
  }
  for (const part of all(".part")) part.hidden = !part.querySelector("section:not([hidden])");
  for (const link of all("nav a")) link.hidden = document.querySelector(link.hash).hidden;
  const count = all("section:not([hidden])").length;
  form.querySelector("output").value = count ? `${count} table${count > 1 ? "s" : ""}` : "No row matches.";
  all("section").forEach(drawCharts);
}

function readAddress() {
  const stored = new URLSearchParams(location.hash.slice(1));
  for (const field of fields) {
    field.value = stored.get(field.name) ?? "";
    if (field.selectedIndex < 0) field.value = "";
  }
  applyFilter();
}

let typing = false; // all the letters of one search are one step of the history
form.addEventListener("input", ({ target }) => {
  const state = new URLSearchParams(fields.filter(field => field.value).map(field => [field.name, field.value]));
  history[typing && target === form.q ? "replaceState" : "pushState"](null, "", `#${state}`);
  typing = target === form.q;
  applyFilter();
});
form.addEventListener("submit", event => event.preventDefault());
for (const name of ["popstate", "pageshow"]) addEventListener(name, () => { typing = false; readAddress(); });
for (const link of all("nav a")) link.addEventListener("click", event => {
  event.preventDefault();
  const target = document.querySelector(link.hash);
  target.focus({ preventScroll: true });
  target.scrollIntoView();
});

// ---- Sorting: the best first, and empty cells last.

for (const head of all("thead th")) head.querySelector("button").addEventListener("click", () => {
  const section = head.closest("section");
  const order = { ascending: "descending", descending: "ascending" }[head.getAttribute("aria-sort")] ?? head.dataset.first;
  for (const other of all("thead th", section)) other.removeAttribute("aria-sort");
  head.setAttribute("aria-sort", order);
  const number = cell => parseFloat(cell.dataset.value ?? cell.textContent);
  section.querySelector("tbody").append(...all("tbody tr", section).sort((first, second) => {
    const [a, b] = [first, second].map(row => row.cells[head.cellIndex]);
    const rising = number(a) - number(b) || a.textContent.localeCompare(b.textContent);
    return !a.textContent - !b.textContent || (order === "ascending" ? rising : -rising);
  }));
  drawCharts(section);
});

// ---- A row's command, recipe and card.

function describe({ title, dataset, facts, command, card, recipe }, at) {
  const needsFile = command.includes(`--recipe ${recipeFile}`);
  return element("details", { open: at === 0 },
    element("summary", {}, title),
    element("p", {}, card ? element("a", { href: card }, "Model card") : "No card has been published for this row."),
    element("dl", {}, ...facts.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)])),
    element("p", {}, `To repeat it, set DATA to your copy of ${dataset}${needsFile ? `, save the recipe as ${recipeFile},` : ""} and run:`),
    element("pre", { className: "command" }, command),
    element("details", { open: needsFile }, element("summary", {}, "Whole recipe"), element("pre", {}, recipes[recipe])));
}

const dialog = document.querySelector("dialog");
for (const row of all("tr[data-row]")) row.querySelector("button").addEventListener("click", () => {
  dialog.querySelector("h2").textContent = `${row.querySelector("button").textContent}: ${row.querySelector("small").textContent}`;
  dialog.lastElementChild.replaceChildren(...figuresOf(row).details.map((index, at) => describe(details[index], at)));
  dialog.showModal();
});

// ---- Charts. Each row has a line of its own, so no mark hides another. They follow the table's filter and order.

const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"]; // Okabe and Ito's, for colour blindness
const DASHES = [[], [8, 4], [2, 3], [12, 3, 2, 3]];
const STARTS = { "pretrained": "circle", "from scratch": "rect", "distilled": "triangle" };
const COSTS = { latency_ms: "latency, ms", parameters: "parameters", train_seconds: "training, s" };
const CURVES = 4; // at first
Object.assign(Chart.defaults, { animation: false, maintainAspectRatio: false, locale: "en" });
Chart.defaults.plugins.legend.onClick = null;
Chart.defaults.plugins.legend.position = "bottom";

function shortened(name, most) {
  const untagged = name.length > most ? name.replace(/(?<=\w\w)\.\w+$/, "") : name; // timm's tag says the least
  return untagged.length > most ? `${untagged.slice(0, most - 11)}…${untagged.slice(-10)}` : untagged;
}

function plot(figure, label, height, configuration) {
  const canvas = element("canvas", { role: "img", ariaLabel: label }), box = figure.querySelector(":scope > div");
  all("canvas", box).forEach(old => Chart.getChart(old).destroy());
  box.style.height = `${height}px`;
  box.replaceChildren(canvas);
  Chart.defaults.color = getComputedStyle(figure).color;
  Chart.defaults.borderColor = "#8884";
  new Chart(canvas, configuration);
}

function dotPlot(figure, rows, key, title) {
  const known = rows.filter(row => row[key] !== null), isScore = key === "test";
  const datasets = Object.entries(STARTS).flatMap(([start, pointStyle], at) => {
    const own = known.filter(row => row.start === start), colour = { borderColor: COLOURS[at], backgroundColor: COLOURS[at] };
    const dots = { label: start, data: own.map(row => ({ x: row[key], y: row.name })), pointStyle, pointRadius: 5, showLine: false };
    const lines = own.filter(row => isScore && row.interval).map(row => (
      { data: row.interval.map(x => ({ x, y: row.name })), pointRadius: 0, pointHitRadius: 0, borderWidth: 2 }));
    return own.length ? [dots, ...lines].map(set => ({ ...set, ...colour })) : [];
  });
  const decade = value => /^[125]0*$/.test(value.toPrecision(3).replace(/e.*|\D/g, "").replace(/^0+/, ""));
  const compact = value => decade(value) ? value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 2 }) : null;
  const values = known.map(row => row[key]);
  const x = isScore ? { type: "linear", ticks: { maxRotation: 0 } } : {
    type: "logarithmic", suggestedMin: Math.min(...values) / 2, suggestedMax: Math.max(...values) * 2,
    ticks: { callback: compact, maxRotation: 0 },
  };
  const most = figure.clientWidth < 480 ? 25 : 40, labels = known.map(row => row.name);
  plot(figure, `${title} of each row of the table`, 100 + 22 * known.length, {
    type: "line",
    data: { labels, datasets },
    options: {
      indexAxis: "y",
      scales: {
        x: { ...x, title: { display: true, text: isScore ? title : `${title} (log scale)` } },
        y: { type: "category", offset: true, ticks: { autoSkip: false, callback: at => shortened(labels[at], most) } },
      },
      plugins: { legend: { labels: { usePointStyle: true, filter: item => Boolean(item.text) } } },
    },
  });
}

function costFigure(rows, chosen) {
  const offered = Object.keys(COSTS).filter(key => rows.some(row => row[key] !== null));
  const select = element("select", {}, ...offered.map(key => element("option", { value: key }, COSTS[key])));
  select.value = offered.includes(chosen.cost) ? chosen.cost : offered[0];
  const figure = element("figure", {}, element("figcaption", {}, element("label", {}, "Cost ", select)), element("div", {}));
  const draw = () => dotPlot(figure, rows, chosen.cost = select.value, COSTS[select.value]);
  select.addEventListener("change", draw);
  return [figure, draw];
}

function rocFigure(rows) {
  const boxes = rows.map((_, at) => element("input", { type: "checkbox", checked: at < CURVES }));
  const choice = element("details", {}, element("summary", {}, "Choose curves"),
    ...rows.map((row, at) => element("label", {}, boxes[at], ` ${row.name} (${row.start})`)));
  const figure = element("figure", {}, element("figcaption", {}, "Mean test ROC curves"), element("div", {}), choice);
  const axis = text => ({ type: "linear", min: 0, max: 1, title: { display: true, text } });
  const draw = () => {
    const datasets = rows.filter((_, at) => boxes[at].checked).map(({ name, roc }, at) => ({
      label: shortened(name, 40), data: [{ x: 0, y: 0 }, ...roc.map((y, step) => ({ x: step / (roc.length - 1), y }))],
      borderColor: COLOURS[at % COLOURS.length], backgroundColor: "transparent", borderWidth: 2, pointRadius: 0,
      borderDash: DASHES[(at + Math.floor(at / 12)) % DASHES.length],
    }));
    plot(figure, "ROC curves of the chosen rows", 320 + 22 * datasets.length, {
      type: "line",
      data: { datasets },
      options: {
        scales: { x: axis("false positive rate"), y: axis("true positive rate") },
        plugins: { legend: { labels: { boxHeight: 0, boxWidth: 36 } } },
      },
    });
  };
  choice.addEventListener("change", draw);
  return [figure, draw];
}

function drawCharts(section) {
  const holder = section.querySelector(".charts");
  if (!holder) return;
  all("canvas", holder).forEach(canvas => Chart.getChart(canvas).destroy());
  holder.lastElementChild.replaceChildren();
  if (!holder.open || section.hidden) return;
  const rows = shownRows(section).map(figuresOf), title = section.querySelector("th[data-key=test]")?.textContent ?? "score";
  const score = element("figure", {}, element("figcaption", {}, "Score, with its 95% interval over seeds"), element("div", {}));
  const curves = rows.map(row => ({ ...row, roc: details[row.details[0]].roc })).filter(row => row.roc && row.details.length === 1);
  const figures = [[score, () => dotPlot(score, rows, "test", title)], costFigure(rows, holder.dataset)];
  if (curves.length) figures.push(rocFigure(curves));
  holder.lastElementChild.append(...figures.map(([figure]) => figure));
  for (const [, draw] of figures) draw();
}

for (const holder of all(".charts")) holder.addEventListener("toggle", () => drawCharts(holder.closest("section")));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => all("section").forEach(drawCharts));
