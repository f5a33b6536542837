// Draws a metric's charts when it is first opened. Plotly reads its labels as markup, so it is
// given only numbers and times: names go into the page's own legend, as text.
"use strict";

const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6f4bb8", "#444444"];
const UNKNOWN = 65535;
const FEW_WINDOWS = 40;
const DAY = 86400;

const timeText = (seconds) => new Date(seconds * 1000).toISOString().slice(0, 19);

function unpack(row, unit) {
  const bytes = atob(row);
  return Array.from({ length: bytes.length / 2 }, (_, i) => {
    const steps = bytes.charCodeAt(2 * i) + 256 * bytes.charCodeAt(2 * i + 1);
    return steps === UNKNOWN ? null : steps * unit;
  });
}

// One closed outline for each run of known windows, so that no band crosses a gap.
function outlines(times, low, high) {
  const x = [], y = [];
  for (let first = 0; first < times.length; first++) {
    let end = first;
    while (end < times.length && low[end] !== null) end++;
    if (end === first) continue;
    for (let i = first; i < end; i++) { x.push(times[i]); y.push(high[i]); }
    for (let i = end - 1; i >= first; i--) { x.push(times[i]); y.push(low[i]); }
    x.push(null); y.push(null);
    first = end;
  }
  return { x, y };
}

function tracesOf(series, colour, data, percent) {
  const [level, low, high] = series.rows.map((row) => unpack(row, series.unit));
  const times = level.map((_, i) => timeText(data.last - (level.length - 1 - i) * data.step));
  const format = percent ? ".2%" : ",.4~r";
  const interval = low ? ` (%{customdata[0]:${format}} to %{customdata[1]:${format}})` : "";
  const line = {
    meta: "level", x: times, y: level, mode: "lines",
    line: { color: colour, width: level.length > 500 ? 1 : 2 },
    customdata: low && low.map((each, i) => [each, high[i]]),
    hovertemplate: `%{y:${format}}${interval}<extra></extra>`,
  };
  // A window between two gaps has no line to show it.
  const isAlone = (i) => (level[i - 1] ?? null) === null && (level[i + 1] ?? null) === null;
  const dotted = [...level.keys()].filter(
    (i) => level[i] !== null && (level.length <= FEW_WINDOWS || isAlone(i)));
  const dots = {
    x: dotted.map((i) => times[i]), y: dotted.map((i) => level[i]),
    mode: "markers", marker: { color: colour, size: 5 }, hoverinfo: "skip",
  };
  const band = low && {
    ...outlines(times, low, high), meta: "band", mode: "lines", fill: "toself",
    fillcolor: `${colour}2b`, line: { color: `${colour}40`, width: 0.5 }, hoverinfo: "skip",
  };
  return [band, line, dots].filter(Boolean);
}

function draw(plot, view, data, hidden = new Set()) {
  const traces = view.series.flatMap((series, i) =>
    hidden.has(series.name) ? [] : tracesOf(series, COLOURS[i], data, view.percent));
  const windows = traces.find((each) => each.meta === "level")?.x.length ?? 1;
  const edge = (start) => timeText(start - data.step / 2);
  const days = windows * data.step / DAY;
  const buttons = [1, 7, 30]
    .filter((count) => count < days && count * DAY > data.step)
    .map((count) => ({ count, step: "day", label: `${count}d` }));
  const zooms = plot.classList.contains("trend") && buttons.length > 0;
  const edits = data.edits.map((start) => ({
    type: "line", yref: "paper", y0: 0, y1: 1, x0: edge(start), x1: edge(start),
    line: { color: "#5f6b7a", width: 1, dash: "dot" },
  }));
  return Plotly.react(plot, traces, {
    margin: { l: 48, r: 12, t: zooms ? 34 : 8, b: 38 },
    font: { family: "system-ui, sans-serif", size: 12, color: "#5f6b7a" },
    showlegend: false,
    hovermode: "x unified",
    // Dragging a finger should scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    xaxis: {
      type: "date", showgrid: false,
      range: [edge(data.last - (windows - 1) * data.step), edge(data.last + data.step)],
      ...(data.step >= DAY && windows <= 7 && { dtick: data.step * 1000, tick0: timeText(data.last) }),
      rangeselector: { visible: zooms, buttons: [...buttons, { step: "all" }] },
    },
    yaxis: {
      rangemode: "tozero", fixedrange: true, gridcolor: "#edf0f4", zerolinecolor: "#c5ccd6",
      tickformat: view.percent ? ".2~%" : "", automargin: true,
    },
    shapes: [...edits, ...data.withheld.map(([start, count]) => ({
      type: "rect", yref: "paper", y0: 0, y1: 1, x0: edge(start), x1: edge(start + count * data.step),
      fillcolor: "#fff2dc", line: { width: 0 },
      label: { text: count / windows >= 0.15 ? "withheld" : "", font: { color: "#7a4300", size: 11 } },
    }))],
  }, { displayModeBar: false, responsive: true });
}

function legendEntry(name, colour, hidden, redraw) {
  const label = document.createElement("label");
  const box = Object.assign(document.createElement("input"), { type: "checkbox", checked: !hidden.has(name) });
  box.style.accentColor = colour;
  box.onchange = () => {
    if (box.checked) hidden.delete(name); else hidden.add(name);
    redraw();
  };
  label.append(box, " ", Object.assign(document.createElement("bdi"), { textContent: name }));
  return label;
}

async function show(metric) {
  const charts = metric.querySelector(".charts");
  if (!metric.open || !charts?.hidden) return;
  charts.hidden = false;
  const data = JSON.parse(metric.querySelector("script").textContent);
  const select = charts.querySelector("select");
  const hidden = new Set();
  const view = () => data.segments[select?.selectedIndex ?? 0];
  const redraw = () => draw(charts.querySelector(".trend"), view(), data, hidden);
  const showSegment = () => {
    charts.querySelector(".legend").replaceChildren(
      ...view().series.map((series, i) => legendEntry(series.name, COLOURS[i], hidden, redraw)));
    return redraw();
  };
  select?.addEventListener("change", showSegment);
  await showSegment();
  for (const name of ["reports", "unlisted"]) {
    if (data[name]) await draw(charts.querySelector(`.${name}`), data[name], data);
  }
  if (data.generations) {
    const unticked = new Set();
    const drawShares = () => draw(charts.querySelector(".generations"), data.generations, data, unticked);
    charts.querySelector(".generation-legend").replaceChildren(
      ...data.generations.series.map((series, i) => legendEntry(series.name, COLOURS[i], unticked, drawShares)));
    await drawShares();
  }
  metric.classList.add("drawn");
}

for (const metric of document.querySelectorAll(".metric")) {
  metric.addEventListener("toggle", () => show(metric));
  show(metric);
}
for (const link of document.querySelectorAll("#overview a")) {
  link.addEventListener("click", () => { document.getElementById(link.hash.slice(1)).open = true; });
}
