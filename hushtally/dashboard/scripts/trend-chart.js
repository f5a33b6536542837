// A chart over time: a line and a band for each series, with its table.
import { barList, extentOf } from "./bars.js";
import { element, isolated } from "./dom.js";
import {
  addPlot,
  amountAxis,
  clearCharts,
  errorBars,
  seriesStyle,
  themeColour,
} from "./plotting.js";
import { trendTable } from "./trend-table.js";
import { DAY, isoTime, periodText, pointText } from "./words.js";

const FEW_WINDOWS = 40;

/** Plotly writes a time with as few of its parts as it can. */
function secondsOf(time) {
  const [year, month = 1, ...rest] = time.split(/[-: ]/).map(Number);
  return Math.round(Date.UTC(year, month - 1, ...rest) / 1000);
}

/** The named series of one segment, in these windows. */
export function seriesOf(trends, names, segment, windows) {
  return names.map((name) => ({
    label: trends.label(name),
    points: windows.map((window) => trends.point(name, segment, window)),
  }));
}

export const extentOfAll = (series) => extentOf(series.flatMap(({ points }) => points));

/** One closed outline for each run of known windows, so that no band crosses a gap. */
function outlines(times, points) {
  const [x, y] = [[], []];
  const add = (at, end) => {
    x.push(times[at]);
    y.push(points[at][end]);
  };
  for (let first = 0; first < times.length; first++) {
    let end = first;
    while (end < times.length && points[end].level !== null) end++;
    if (end === first) continue;
    for (let at = first; at < end; at++) add(at, "high");
    for (let at = end - 1; at >= first; at--) add(at, "low");
    x.push(null);
    y.push(null);
    first = end;
  }
  return { x, y };
}

function tracesOf({ label, points }, position, times, unit) {
  const style = seriesStyle(position);
  const levels = points.map((point) => point.level);
  const line = {
    legendgroup: "level",
    name: label,
    x: times,
    y: levels,
    mode: "lines",
    line: { ...style, width: levels.length > 500 ? 1 : 2 },
    hoverinfo: "none",
  };
  // A window between two gaps has no line or band to show it.
  const isAlone = (at) => (levels[at - 1] ?? levels[at + 1] ?? null) === null;
  const dotted = [...levels.keys()].filter(
    (at) => levels[at] !== null && (levels.length <= FEW_WINDOWS || isAlone(at)),
  );
  const dots = {
    x: dotted.map((at) => times[at]),
    y: dotted.map((at) => levels[at]),
    mode: "markers",
    marker: { color: style.color, size: 5 },
    hoverinfo: "skip",
  };
  if (unit === "count") return [line, dots];
  if (dotted.some(isAlone)) {
    const unbanded = dotted.map((at) => (isAlone(at) ? points[at] : {}));
    dots.error_y = errorBars(unbanded, style.color);
  }
  const band = {
    ...outlines(times, points),
    legendgroup: "band",
    mode: "lines",
    fill: "toself",
    fillcolor: `${style.color}2b`,
    line: { color: `${style.color}40`, width: 0.5 },
    hoverinfo: "skip",
  };
  return [band, line, dots];
}

/** A point stands at its window's start, so the window's edges are half a step to each side. */
function frameOf(data, windows) {
  const [first, end] = [data.startOf(windows[0]), data.startOf(windows.at(-1) + 1)];
  const edge = (start) => isoTime(start - data.step / 2);
  const upright = (from, to) => ({ yref: "paper", y0: 0, y1: 1, x0: edge(from), x1: edge(to) });
  const edits = data.edits.map((start) => ({
    ...upright(start, start),
    type: "line",
    line: { color: themeColour("quiet"), width: 1, dash: "dot" },
  }));
  const withheld = data.gaps.filter(([, , reason]) => reason === "withheld");
  const shaded = [...withheld, ...data.outages.map((span) => [...span, "outage"])]
    .filter(([from, to]) => from < end && to > first)
    .map(([from, to, reason]) => ({
      ...upright(Math.max(from, first), Math.min(to, end)),
      type: "rect",
      layer: "below",
      fillcolor: themeColour("warning-ground"),
      line: { width: 0 },
      label: {
        text: (to - from) / (end - first) >= 0.2 ? reason : "",
        font: { color: themeColour("warning"), size: 11 },
      },
    }));
  const isFewDays = data.step >= DAY && windows.length <= 7;
  const xaxis = {
    type: "date",
    showgrid: false,
    range: [edge(first), edge(end)],
    showspikes: true,
    spikemode: "across",
    spikethickness: -1,
    spikedash: "solid",
    spikecolor: themeColour("quiet"),
    ...(isFewDays && { dtick: data.step * 1000, tick0: isoTime(first), tickformat: "%-d %b" }),
    automargin: true,
  };
  return { xaxis, shapes: [...edits, ...shaded] };
}

function swatchOf(position) {
  const { color, dash } = seriesStyle(position);
  const swatch = element("span", { className: "swatch" });
  swatch.style.color = color;
  swatch.style.borderTopStyle = { dash: "dashed", dot: "dotted" }[dash] ?? "solid";
  return swatch;
}

export const legendEntry = (label, position, control) =>
  element(control ? "label" : "span", {}, control, swatchOf(position), isolated(label));

const windowText = (data, window) => periodText(data.startOf(window), data.startOf(window + 1));

function drawLines(holder, chart) {
  const { data, title, unit, windows, series, zoom, height = 170 } = chart;
  const times = windows.map((window) => isoTime(data.startOf(window)));
  const yaxis = amountAxis(unit, chart.extent ?? extentOfAll(series));
  const plot = addPlot(holder, `Chart: ${title}. Its table follows.`, {
    traces: series.flatMap((each, position) => tracesOf(each, position, times, unit)),
    layout: { ...frameOf(data, windows), yaxis, height, hovermode: "x", hoverdistance: -1 },
    linesAt: ({ pointIndex }) => [
      [windowText(data, windows[pointIndex])],
      ...series.map(({ label, points }, position) => [
        swatchOf(position),
        isolated(label),
        " ",
        element("b", {}, pointText(points[pointIndex], unit)),
      ]),
    ],
  });
  plot.on("plotly_relayout", (moved) => {
    const ends = [moved["xaxis.range[0]"], moved["xaxis.range[1]"]];
    if (ends[0]) zoom(ends.map(secondsOf));
  });
}

/**
 * Replaces what `holder` has with a chart and its table. One window makes no line, so it gets bars.
 * `zoom` gets the period dragged over.
 */
export function drawTrend(holder, chart) {
  const { data, unit, windows, series } = chart;
  clearCharts(holder);
  if (!series.some(({ points }) => points.some((point) => point.level !== null))) {
    const sentence = chart.ifEmpty ?? "Nothing stood out from the noise in this period.";
    holder.append(element("p", { className: "quiet" }, sentence));
  } else if (windows.length === 1) {
    const rows = series.map(({ label, points: [point] }, position) => ({
      label,
      point,
      ...seriesStyle(position),
    }));
    const heading = element("p", { className: "quiet" }, windowText(data, windows[0]));
    holder.append(heading, barList(rows, unit));
  } else drawLines(holder, chart);
  if (series.length) holder.append(trendTable(chart));
}
