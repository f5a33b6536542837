// The latest window as the chart that suits its metric. The list of values is its table.
import { LISTED } from "./data.js";
import {
  addPlot,
  amountAxis,
  clearCharts,
  plotLabel,
  seriesStyle,
  themeColour,
} from "./plotting.js";
import { amountText, pointText } from "./words.js";

const MOST_BARS = 20;
const MOST_TICKS = 6;
const MOST_LABELLED_COLUMNS = 8;
const ROW_PIXELS = 26;

const hoverOf = (rows) => ({
  hovertext: rows.map(
    (row) => `${plotLabel(row.label)}: ${plotLabel(pointText(row, "share"), 80)}`,
  ),
  hoverinfo: "text",
});

const errorBars = (rows) => ({
  array: rows.map((row) => row.high - row.level),
  arrayminus: rows.map((row) => row.level - row.low),
  color: themeColour("quiet"),
  thickness: 1,
  width: 0,
});

const namedAxis = (labels) => ({
  tickvals: [...labels.keys()],
  ticktext: labels.map((label) => plotLabel(label, 18)),
  fixedrange: true,
  automargin: true,
  showgrid: false,
  zeroline: false,
});

const bars = (rows) => ({ type: "bar", marker: { color: seriesStyle(0).color }, ...hoverOf(rows) });

/** Every bucket but "none", from the lowest. A tick stands at a bucket's lower edge. */
function histogram(all) {
  const rows = all.filter((row) => row.name !== "none");
  const every = Math.ceil(rows.length / MOST_TICKS);
  const ticks = [...rows.keys()].filter((at) => at % every === 0);
  const edgeOf = (at) => /^\[(.+),/.exec(rows[at].label)?.[1];
  const xaxis = {
    ...namedAxis([]),
    tickvals: ticks.map((at) => (edgeOf(at) ? at - 0.5 : at)),
    ticktext: ticks.map((at) => Number(edgeOf(at) ?? rows[at].label).toLocaleString("en")),
    range: [-0.6, rows.length - 0.4],
  };
  const yaxis = amountAxis("share", Math.max(...rows.map((row) => row.high)));
  const trace = { ...bars(rows), y: rows.map((row) => row.level), error_y: errorBars(rows) };
  return ["Histogram", trace, { xaxis, yaxis, bargap: 0.05, height: 220 }];
}

/** The commonest items of a set. Each is a share of all reports, so each has the whole scale. */
function items(all) {
  const rows = all.toSorted((a, b) => b.level - a.level).slice(0, MOST_BARS);
  const x = rows.map((row) => row.level);
  const trace = { ...bars(rows), orientation: "h", x, error_x: errorBars(rows) };
  const yaxis = { ...namedAxis(rows.map((row) => row.label)), autorange: "reversed" };
  const layout = { xaxis: amountAxis("share", 1), yaxis, height: 50 + ROW_PIXELS * rows.length };
  return ["Bar chart of the commonest items", trace, layout];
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
    ...hoverOf(shown),
  };
  const yaxis = { ...namedAxis(down), autorange: "reversed" };
  const layout = { xaxis: namedAxis(across), yaxis, height: 70 + ROW_PIXELS * down.length };
  return ["Heat map", trace, layout];
}

export function drawShape(holder, data, segment) {
  clearCharts(holder);
  const draw = { number: histogram, set: items, table: heatMap }[data.kind];
  if (!draw) return;
  const values = data.trends.values;
  const rows = values.names
    .map((name, at) => ({
      name,
      label: values.label(at),
      ...values.point(at, segment, data.latest),
    }))
    .filter((_, at) => data.marks[at * data.segments.length + segment] & LISTED);
  if (rows.every((row) => row.level === null)) return;
  const [title, trace, layout] = draw(rows, data);
  addPlot(holder, `${title}, for the latest window. Its table follows.`, [trace], layout);
}
