"use strict";
// Everything from a run goes in through text nodes, never as markup.
const { command, verdict, headline, sections, chart } = JSON.parse(document.getElementById("data").textContent);

function add(parent, tag, content = "", attributes = {}) {
  const element = document.createElement(tag);
  element.textContent = content;
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

// Our own sentences mark names with backticks.
function addSentence(parent, text) {
  text.split(/`([^`]+)`/).forEach((part, index) => (index % 2 ? add(parent, "code", part) : parent.append(part)));
}

function addLines(list, lines) {
  lines.forEach(({ label, text, is_verbatim }, index) => {
    add(list, "dt", label === lines[index - 1]?.label ? "" : label);
    if (is_verbatim) add(list, "dd", text, { class: "verbatim" });
    else addSentence(add(list, "dd"), text);
  });
}

function addStages(lines) {
  const list = add(document.body, "ol", "", { class: "stages" });
  for (const { label, text, state } of lines) {
    const stage = add(list, "li", label, { "data-state": state });
    add(stage, "b", state);
    addSentence(add(stage, "p"), text);
  }
}

function colour(mark, excess) {
  if (mark !== "within") return mark === "wrong" ? "var(--bad)" : "var(--doubt)";
  return `color-mix(in srgb, var(--blue) ${Math.round(Math.min(100, 25 * excess))}%, var(--page) ${Math.round(Math.max(0, 100 - 25 * excess))}%)`;
}

function introduction() {
  if (chart.has_tolerance) return "A square is one token in one layer.";
  const squares = "A square is one token in one layer: its error, as a multiple of the noise that rounding alone causes.";
  if (command === "diagnose") {
    const hasWrongWeights = sections.some(({ lines }) => lines.some(({ label, state }) => label === "weights" && state === "failed"));
    const weights = hasWrongWeights ? "That used the device's own weights, so a wrong tensor among them does not show here." : "";
    return `Each layer was computed again from the run's own input to it, and compared. ${weights} ${squares} A healthy layer is near 1.
      The bar is the median of the wrong tokens, or else of all, and the line across it is its limit.`;
  }
  return `${squares} The noise is judged from the error that came into the layer, or from a known-good run.
    The bar is the layer's test that failed or else came closest, and the line across it is its limit.`;
}

function addLegend(cells) {
  const legend = add(document.body, "div", "", { class: "legend" });
  const shades = chart.has_tolerance ? [[0.4, "within the tolerance"]] : [[0.4, "less than the noise"], [1, "1×"], [2, "2×"], [4, "4× or more"]];
  const marks = [["wrong", "found to be wrong"], ["over", "over the limit, but not held to be a fault of its own"]];
  const isDrawn = ([mark]) => cells.some((cell) => cell.mark === mark) || chart.rows.some((row) => row.mark === mark);
  const swatches = [...shades.map(([excess, label]) => [colour("within", excess), label]), ...marks.filter(isDrawn).map(([mark, label]) => [colour(mark), label])];
  for (const [background, label] of swatches) {
    const entry = add(legend, "span");
    add(entry, "i").style.background = background;
    entry.append(label);
  }
  if (chart.rows.some((row) => row.cells.includes(null))) add(legend, "span", "Where there is no square, nothing was compared.");
  if (chart.columns.size > 1) add(legend, "span", `Each square shows the worst of ${chart.columns.size} tokens, from the position above it.`);
  if (chart.rows_left_out) add(legend, "span", `${chart.rows_left_out} more rows are left out; --csv has them.`);
}

function showDetail(row, cell, button) {
  document.querySelector(".chosen")?.classList.remove("chosen");
  button.classList.add("chosen");
  const limit = cell.limit === null ? "" : ` (limit ${cell.limit})`;
  const size = chart.has_tolerance ? `${cell.excess} values are outside the tolerance` : `${cell.excess} times the noise${limit}`;
  const share = row.label.match(/^layers? [\d-]+$/) ? "of what the layer adds to its input" : "of the values";
  const token = [cell.text === null ? null : `"${cell.text}"`, cell.id === null ? null : `id ${cell.id}`, `position ${cell.position}`, `call ${cell.step} of the model`];
  const lines = [
    ["chosen square", `${row.label}, ${token.filter(Boolean).join(", ")}`, true],
    ["its error", cell.excess === null ? "NaN or infinity" : size + (cell.error ? `; ${cell.error} ${share}` : "")],
    ["median of all tokens", row.error && `the error is ${row.error} ${share}${row.noise ? `; ${command === "diff" ? "in the known-good run" : "rounding explains"} ${row.noise}` : ""}`],
    ["the bar", row.test],
    ["smallest visible fault", row.smallest_fault && `${row.smallest_fault} ${share}`],
    ...row.inner.map(([label, error]) => ["inside", error && `${label} is off by ${error}`]),
  ];
  const detail = document.getElementById("detail");
  detail.replaceChildren();
  addLines(detail, lines.filter(([, text]) => text).map(([label, text, is_verbatim]) => ({ label, text, is_verbatim })));
}

function addChart() {
  const { columns, rows } = chart;
  const named = ([mark, excess, limit, error, position, step, id, text]) => ({ mark, excess, limit, error, position, step, id, text });
  for (const row of rows) row.cells = row.cells.map((cell) => cell && named(cell));
  if (!rows.some((row) => row.figures || row.cells.some(Boolean))) return;
  add(document.body, "h2", chart.has_tolerance ? "Differences by layer and token" : "Error over noise, by layer and token");
  add(document.body, "p", `${introduction()} Click a square for its figures.`);
  addLegend(rows.flatMap((row) => row.cells.filter(Boolean)));

  const figure = add(document.body, "div", "", { class: "chart" });
  const table = add(add(figure, "div", "", { class: "scroll" }), "table");
  table.style.setProperty("--cell", `${Math.min(32, Math.floor(832 / columns.count))}px`);
  const head = add(table, "tr");
  const textAt = (column) => (columns.size === 1 ? rows.find((row) => row.cells[column])?.cells[column].text : null);
  for (const title of ["", "", textAt(0) ? "" : "token position"]) add(head, "th", title);
  for (let column = 0; column < columns.count; column++) {
    const position = columns.first + column * columns.size;
    add(add(head, "th"), "span", textAt(column) ?? (columns.size === 1 || column % 4 === 0 ? position : ""), { title: `position ${position}` });
  }
  add(figure, "dl", "", { id: "detail", "aria-live": "polite" });
  const buttons = [];
  for (const row of rows) {
    const line = add(table, "tr", "", { "data-state": row.mark });
    add(line, "th", row.label, { title: row.label });
    const bar = add(line, "td", "", { title: row.test ?? "" });
    if (row.figures) add(bar, "div", "", { class: "bar" }).style.setProperty("--length", `${50 * row.share_of_limit}%`);
    add(line, "td", row.figures ?? "", { title: row.test ?? "" });
    for (const cell of row.cells) {
      const slot = add(line, "td");
      if (!cell) continue;
      const button = add(slot, "button", "", { title: `${row.label}, position ${cell.position}`, "data-state": cell.mark });
      button.style.background = colour(cell.mark, Math.max(0.4, cell.excess));
      button.onclick = () => showDetail(row, cell, button);
      buttons.push(button);
    }
  }
  (buttons.find((button) => button.dataset.state === "wrong") ?? buttons.at(-1))?.click();
  document.getElementById("detail").hidden = buttons.length === 0;
}

document.title = `llmdump ${command}: ${headline.join(": ").replaceAll("`", "")}`;
const header = add(document.body, "header", "", { "data-state": verdict });
const title = add(header, "h1");
add(title, "b", headline[0]);
addSentence(title, `: ${headline[1]}`);
for (const { title, lines } of sections) {
  if (title) add(document.body, "h2", title);
  if (lines[0]?.state) {
    addStages(lines);
    addChart();
  } else addLines(add(title ? document.body : header, "dl"), lines);
}
