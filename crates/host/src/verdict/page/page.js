"use strict";
// Everything from a run goes in through text nodes, never as markup.
const data = JSON.parse(document.getElementById("data").textContent);
const { report, text } = data;
const { columns, rows: tensors, inputs } = data.view;
const byId = (id) => document.getElementById(id);
const isStage = (tensor) => ["embeddings", "layer", "logits"].includes(tensor.role);
const figure = (value) => String(Number(value.toPrecision(2)));
const percent = (share) => (share === null ? "–" : `${figure(share * 100)}%`);

function add(parent, tag, content = "", attributes = {}) {
  const element = document.createElementNS(parent.namespaceURI, tag);
  element.textContent = content;
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return parent.appendChild(element);
}

function addTerms(list, terms) {
  terms.forEach(([label, value], index) => {
    add(list, "dt", label === terms[index - 1]?.[0] ? "" : label);
    add(list, "dd", value);
  });
}

function addSwatch(parent, colour, label) {
  const entry = add(parent, "span");
  add(entry, "i").style.background = colour;
  entry.append(label);
}

function showVerdict() {
  const [word, rest] = text.headline;
  document.title = `llmdump diff: ${word}${rest}`;
  byId("verdict").className = report.verdict;
  add(byId("headline"), "b", word).after(rest);
  addTerms(byId("details"), [...text.details, ...inputs]);
  byId("unmatched").hidden = text.unmatched.length === 0;
  const list = add(byId("unmatched"), "ul");
  for (const line of text.unmatched) add(list, "li", line);
}

const BROKEN = "#7e22ce";
const SCALES = {
  excess: { stops: [1, 2, 4, 8], label: (value) => `${value}×` },
  update_error: { stops: [0.001, 0.01, 0.1, 1], label: percent },
  error: { stops: [0.001, 0.01, 0.1, 1], label: percent },
};

function colour(value, { stops }) {
  const heat = Math.min(1, Math.max(0, Math.log(value / stops[0]) / Math.log(stops.at(-1) / stops[0])));
  const [from, to, share] = heat < 0.5 ? ["var(--cold)", "#f59e0b", heat * 2] : ["#f59e0b", "#b91c1c", heat * 2 - 1];
  return `color-mix(in srgb, ${to} ${Math.round(share * 100)}%, ${from})`;
}

const buttons = new Map();

function showMap() {
  const head = add(byId("map"), "tr");
  add(head, "th", "position");
  const every = Math.ceil(columns.count / 12);
  for (let column = 0; column < columns.count; column += every) {
    add(head, "th", columns.first + column * columns.size, { colspan: Math.min(every, columns.count - column) });
  }
  const hasStages = tensors.some(isStage);
  for (const tensor of tensors.filter((tensor) => isStage(tensor) || tensor.is_first || !hasStages)) {
    const row = add(byId("map"), "tr", "", { class: tensor.is_first ? "first" : "" });
    const label = tensor.role === "layer" ? `chunk ${tensor.chunk}` : tensor.name;
    add(row, "th", label, { title: label }).style.cssText = "overflow: hidden; text-overflow: ellipsis";
    tensor.spots.forEach((spot, column) => {
      const cell = add(row, "td");
      if (!spot) return;
      const name = `${label}, position ${spot.position}`;
      const button = add(cell, "button", "", { title: name, "aria-label": name });
      button.onclick = () => showDetail(tensor, column);
      buttons.set(spot, button);
    });
  }
  byId("metric").onchange = paintMap;
  paintMap();
}

function paintMap() {
  const metric = byId("metric").value;
  const scale = SCALES[metric];
  for (const [spot, button] of buttons) {
    button.style.background = spot.excess === null ? BROKEN : colour(spot[metric] ?? Infinity, scale);
  }
  byId("legend").replaceChildren();
  for (const stop of scale.stops) addSwatch(byId("legend"), colour(stop, scale), scale.label(stop));
  addSwatch(byId("legend"), BROKEN, "NaN or infinity");
  if (columns.size > 1) add(byId("legend"), "span", `Each column shows the most suspect of ${columns.size} tokens.`);
}

function showChart() {
  const chart = byId("chart");
  const layers = tensors.filter((tensor) => tensor.role === "layer" && tensor.update_error !== null);
  const lines = [
    ["smallest_fault", "var(--faint)", "smallest fault found by size"],
    ["baseline_update_error", "var(--good)", "baseline"],
    ["distance_from_baseline", "var(--doubt)", "run against baseline"],
    ["update_error", "var(--blue)", "run"],
  ].filter(([key]) => layers.some((layer) => layer[key] !== null));
  chart.parentElement.hidden = layers.length === 0;
  const powers = lines.flatMap(([key]) => layers.map((layer) => Math.log10(layer[key]))).filter(Number.isFinite);
  const low = Math.max(-8, Math.floor(Math.min(-1, ...powers)));
  const high = Math.min(4, Math.ceil(Math.max(0, ...powers)));
  const x = (index) => 56 + ((index + 0.5) * 496) / layers.length;
  const y = (value) => 234 - (224 * (Math.min(high, Math.max(low, Math.log10(value))) - low)) / (high - low);
  for (let power = low; power <= high; power++) {
    add(chart, "path", "", { d: `M56 ${y(10 ** power)}H552`, stroke: "var(--line)" });
    add(chart, "text", percent(10 ** power), { x: 50, y: y(10 ** power) + 4, "text-anchor": "end" });
  }
  add(chart, "text", "chunk", { x: 304, y: 266, "text-anchor": "middle" });
  layers.forEach((layer, index) => {
    if (index % Math.ceil(layers.length / 16) === 0) add(chart, "text", layer.chunk, { x: x(index), y: 250, "text-anchor": "middle" });
    if (layer.chunk === report.first?.chunk) add(chart, "path", "", { d: `M${x(index)} 10V234`, stroke: "var(--bad)", "stroke-width": 12, opacity: 0.18 });
  });
  for (const [key, stroke, label] of lines) {
    const points = layers.flatMap((layer, index) => (layer[key] === null ? [] : [x(index), y(layer[key])]));
    const dashes = key === "smallest_fault" ? "4 3" : "none";
    add(chart, "polyline", "", { points: points.join(" "), fill: "none", stroke, "stroke-width": 1.5, "stroke-dasharray": dashes });
    addSwatch(byId("key"), stroke, label);
  }
  layers.forEach((layer, index) => {
    add(chart, "circle", "", { cx: x(index), cy: y(layer.update_error), r: 3.5, fill: "var(--blue)" }).onclick = () => showDetail(layer);
  });
}

function worstColumn(tensor) {
  const excesses = tensor.spots.map((spot) => (spot ? (spot.excess ?? Infinity) : -1));
  return excesses.indexOf(Math.max(...excesses));
}

function showDetail(tensor, column = worstColumn(tensor)) {
  const detail = byId("detail");
  const spot = tensor.spots[column];
  document.querySelector(".chosen")?.classList.remove("chosen");
  buttons.get(spot)?.classList.add("chosen");
  detail.replaceChildren();
  add(detail, "h2", tensor.chunk === null ? tensor.name : `Chunk ${tensor.chunk}, ${tensor.name}`);
  const terms = spot && [
    ["position", `${spot.position} (step ${spot.step})`],
    ["token", spot.token],
    ["head", spot.head],
    ["error of the output", spot.excess === null ? "NaN or infinity" : percent(spot.error)],
    ["error of the update", tensor.role === "layer" ? percent(spot.update_error) : null],
    ["the baseline's", spot.baseline_update_error === null ? null : percent(spot.baseline_update_error)],
    ["multiple of the noise", spot.excess === null ? null : `${figure(spot.excess)}×`],
  ];
  addTerms(add(detail, "dl"), (terms ?? []).filter(([, value]) => value !== null));

  const table = add(detail, "table");
  const head = add(table, "tr");
  for (const title of ["tensor", "in the reference", "error here", "median error", "strongest test ÷ limit"]) add(head, "th", title);
  for (const other of tensors.filter((other) => other.chunk === tensor.chunk)) {
    const row = add(table, "tr", "", { class: other.is_first ? "first" : "" });
    const test = other.sign ? `${other.sign} ${other.score > 1e30 ? "∞" : figure(other.score)}` : "–";
    const here = other.spots[column]?.error ?? null;
    for (const value of [other.name, other.reference_name, percent(here), percent(other.error), test]) add(row, "td", value);
  }
}

showVerdict();
showMap();
showChart();
const opening = tensors.find((tensor) => tensor.is_first) ?? tensors.find(isStage) ?? tensors[0];
if (opening) showDetail(opening);
