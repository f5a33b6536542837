// The latest window as the chart that suits its metric. The list of values is its table.
import { barList, extentOf } from "./bars.js";
import { LISTED } from "./data.js";
import { isolated } from "./dom.js";
import {
  addPlot,
  amountAxis,
  clearCharts,
  errorBars,
  plotLabels,
  seriesStyle,
  themeColour,
} from "./plotting.js";
import { amountText, pointText } from "./words.js";

const MOST_BARS = 20;
const MOST_TICKS = 6;
const MOST_LABELLED_COLUMNS = 8;
const ROW_PIXELS = 26;

const linesOf = (row) => (row ? [[isolated(row.label)], [pointText(row, "share")]] : []);

const namedAxis = (labels) => ({
  tickvals: [...labels.keys()],
  ticktext: plotLabels(labels),
  fixedrange: true,
  automargin: true,
  showgrid: false,
  zeroline: false,
});

/** Every bucket but "none", from the lowest. A tick stands at a bucket's lower edge. */
function histogram(all) {
  const rows = all.filter((row) => row.name !== "none");
  const every = Math.ceil(rows.length / MOST_TICKS);
  const ticks = [...rows.keys()].filter((at) => at % every === 0);
  const edgeOf = (at) => /^\[(.+),/.exec(rows[at].label)?.[1];
  const xaxis = {
    ...namedAxis([]),
    tickvals: ticks.map((at) => (edgeOf(at) ? at - 0.5 : at)),
    ticktext: ticks.map((at) => amountText(Number(edgeOf(at) ?? rows[at].label), "number")),
    range: [-0.6, rows.length - 0.4],
  };
  const trace = {
    type: "bar",
    y: rows.map((row) => row.level),
    error_y: errorBars(rows),
    marker: { color: seriesStyle(0).color },
  };
  const yaxis = amountAxis("share", extentOf(rows));
  const layout = { xaxis, yaxis, bargap: 0.05, height: 220, hovermode: "x" };
  return ["Histogram", trace, layout, ({ x }) => rows[x]];
}

/** The commonest items of a set. Each is a share of all reports, so each has the whole scale. */
function items(all) {
  const { color } = seriesStyle(0);
  const commonest = all.toSorted((a, b) => b.level - a.level).slice(0, MOST_BARS);
  const rows = commonest.map((point) => ({ label: point.label, point, color }));
  return barList(rows, "share", [0, 1]);
}

/** A table's cells, with its last field across. */
function heatMap(rows, data) {
  const byName = new Map(rows.map((row) => [row.name, row]));
  const [down, across] = [1, 2].map((at) => [...new Set(data.cells.map((cell) => cell[at]))]);
  const cells = data.cells.filter(([name]) => byName.has(name));
  const shown = cells.map(([name]) => byName.get(name));
  const trace = {
    type: "heatmap",
    x: cells.map((cell) => across.indexOf(cell[2])),
    y: cells.map((cell) => down.indexOf(cell[1])),
    z: shown.map((row) => row.level),
    text: shown.map((row) => amountText(row.level, "share")),
    texttemplate: across.length <= MOST_LABELLED_COLUMNS ? "%{text}" : "",
    textfont: { color: themeColour("text"), size: 12 },
    colorscale: [
      [0, themeColour("grid")],
      [1, themeColour("heat")],
    ],
    zmin: 0,
    showscale: false,
    xgap: 2,
    ygap: 2,
    hoverongaps: false,
  };
  const yaxis = { ...namedAxis(down), autorange: "reversed" };
  const layout = { xaxis: namedAxis(across), yaxis, height: 70 + ROW_PIXELS * down.length };
  const rowAt = ({ x, y }) => shown.find((_, at) => trace.x[at] === x && trace.y[at] === y);
  return ["Heat map", trace, layout, rowAt];
}

export function drawShape(holder, data, segment) {
  clearCharts(holder);
  if (!["number", "set", "table"].includes(data.kind)) return;
  const values = data.trends.values;
  const rows = values.names
    .map((name, at) => ({
      name,
      label: values.label(at),
      ...values.point(at, segment, data.latest),
    }))
    .filter((_, at) => data.marks[at * data.segments.length + segment] & LISTED);
  if (rows.every((row) => row.level === null)) return;
  if (data.kind === "set") return holder.append(items(rows));
  const [title, trace, layout, rowAt] = (data.kind === "number" ? histogram : heatMap)(rows, data);
  addPlot(holder, `${title}, for the latest window. Its table follows.`, {
    traces: [{ ...trace, hoverinfo: "none" }],
    layout,
    linesAt: (point) => linesOf(rowAt(point)),
  });
}
