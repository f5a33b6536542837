// One metric's part of the page. All of it is drawn from one view, so its parts cannot disagree.
import { barList } from "./bars.js";
import { drawComparison } from "./comparison.js";
import { inflate, unpack } from "./data.js";
import { element, isolated, isPrinting, keyed, paged, setOptions } from "./dom.js";
import { drawListing, drawQuantiles, verdictOf } from "./listing.js";
import { showPeriods, windowsIn } from "./periods.js";
import { clearCharts, seriesStyle } from "./plotting.js";
import { drawShape } from "./shape-charts.js";
import { drawTrend, extentOfAll, legendEntry, seriesOf } from "./trend-chart.js";

const PANELS_A_PAGE = 12;
export const FIRST_VIEW = { segment: "", find: "", period: "", figure: "" };

export class Metric {
  view = FIRST_VIEW;
  #packed;
  #bytes;
  #data;

  /** `onChange` is called when the reader changes the view. */
  constructor(details, onChange) {
    Object.assign(this, { details, onChange, name: details.dataset.name });
    // The controls come with the first result, which a live page may not have yet.
    const listen = (selector, type, act) =>
      details.addEventListener(type, ({ target }) => target.closest(selector) && act(target));
    listen("[name=segment]", "change", (select) =>
      this.change({ segment: this.#data.segments[select.selectedIndex] }),
    );
    listen("[name=period]", "change", (select) => this.change({ period: select.value }));
    listen(".search", "input", (box) => this.change({ find: box.value }, this.drawLatest));
  }

  /** Printing cannot wait, so the only step that needs waiting for is done for every metric. */
  async load() {
    const packed = this.part("script")?.textContent;
    if (packed === this.#packed) return;
    this.#packed = packed;
    const bytes = packed && (await inflate(packed));
    if (packed === this.#packed) [this.#bytes, this.#data] = [bytes, undefined];
  }

  part(selector) {
    return this.details.querySelector(selector);
  }

  change(changes, redraw = this.draw) {
    this.view = { ...this.view, ...changes };
    redraw.call(this);
    this.onChange(this);
  }

  get segment() {
    return Math.max(this.#data.segments.indexOf(this.view.segment), 0);
  }

  /** What a change's link names, if that is no listed value: a tail, say, or a share within a field. */
  get figure() {
    return this.#data.trends[`figure ${this.view.figure}`];
  }

  /** The places of the values whose trends are shown. */
  get charted() {
    if (this.figure) return [];
    const places = this.view.values?.map((name) => this.#data.placeOf.get(name));
    const known = places?.filter((place) => place !== undefined);
    return known && (known.length || !places.length) ? known : this.#data.charted;
  }

  toggle(place) {
    const others = this.charted.filter((each) => each !== place);
    const places = others.length < this.charted.length ? others : [...others, place];
    const values = places.map((each) => this.#data.trends.values.names[each]);
    this.change({ values, figure: "" }, this.drawValues);
    for (const box of this.details.querySelectorAll(".listing input")) {
      box.checked = places.includes(Number(box.value));
    }
  }

  draw() {
    this.details.classList.remove("drawn");
    if (!this.#bytes || !this.details.open) return;
    const data = (this.#data ??= unpack(this.#bytes));
    this.details.classList.add("ready");
    const segments = this.part("[name=segment]");
    const labels = data.segmentLabels.map((label) => [label, label]);
    if (segments) setOptions(segments, labels);
    if (segments) segments.selectedIndex = this.segment;
    showPeriods(this.part("[name=period]"), data, this.view.period);
    const search = this.part(".search input");
    if (search && search.value !== this.view.find) search.value = this.view.find;
    this.part(".verdict").textContent = verdictOf(data, this.segment);
    drawShape(this.part(".shape"), data, this.segment);
    drawQuantiles(this.part(".quantiles"), data, this.segment);
    this.drawComparison();
    this.drawLatest();
    this.drawValues();
    this.drawOthers();
    this.details.classList.add("drawn");
  }

  drawComparison() {
    const choose = (changes) => this.change(changes, this.drawComparison);
    drawComparison(this.part(".comparison"), this.#data, this.view, choose);
  }

  drawLatest() {
    drawListing(this.part(".listing"), this.part(".found"), {
      key: `${this.name} listing`,
      data: this.#data,
      segment: this.segment,
      find: this.view.find,
      charted: () => this.charted,
      toggle: (place) => this.toggle(place),
    });
  }

  /** What `drawTrend` needs to show these names in one segment. */
  chartOf(trends, names, segment, subject) {
    const data = this.#data;
    const windows = windowsIn(data, this.view.period);
    const where = trends.segments > 1 ? `, ${data.segmentLabels[segment]}` : "";
    return {
      key: `${this.name} ${subject}`,
      data,
      windows,
      title: `${subject} of ${this.name} over time${where}`,
      unit: trends.unit,
      series: seriesOf(trends, names, trends.segments > 1 ? segment : 0, windows),
      zoom: (ends) => setTimeout(() => this.change({ period: ends.join("_") })),
    };
  }

  /** The chosen values' trend and segments. A number shows its quantiles until a bucket is chosen. */
  drawValues() {
    const { values, quantiles } = this.#data.trends;
    const trends = this.figure ?? (this.charted.length ? values : (quantiles ?? values));
    const names = trends === values ? this.charted : [...trends.names.keys()];
    const canUntick = trends === values && this.#data.kind !== "mean";
    const entries = names.map((name, position) => {
      const box = canUntick && element("input", { type: "checkbox", checked: true });
      if (box) {
        keyed(`${this.name} legend ${values.names[name]}`, box);
        box.addEventListener("change", () => this.toggle(name));
      }
      return legendEntry(trends.label(name), position, box);
    });
    const legend = this.part(".legend");
    const focused = [...legend.children].findIndex((each) => each.matches(":focus-within"));
    legend.replaceChildren(...entries);
    const heir = focused >= 0 ? (entries[focused] ?? entries.at(-1)) : undefined;
    heir?.querySelector("input")?.focus({ preventScroll: true });
    const segment = trends.segments > 1 && this.segment && this.#data.segmentLabels[this.segment];
    this.part(".over-time span").replaceChildren(...(segment ? [" in ", isolated(segment)] : []));
    const ifEmpty = !names.length && values.names.length ? "Tick a value to chart it." : undefined;
    const chartIn = (segment) => ({
      ...this.chartOf(trends, names, segment, "Estimates"),
      ifEmpty,
    });
    drawTrend(this.part(".trend"), { ...chartIn(this.segment), height: 320 });
    const panels = this.part(".panels");
    if (!panels) return;
    // A watch's figure has its own sides, in place of the segments.
    const labels = trends.segments > 1 ? this.#data.segmentLabels.slice(1) : [];
    panels.parentElement.hidden = !labels.length;
    this.drawPanels(panels, labels, (at) => chartIn(at + 1));
  }

  /** A trend for each segment or, for one window, each value's segments as bars. */
  drawPanels(holder, labels, chartAt) {
    const charts = labels.map((_, at) => chartAt(at));
    const extent = extentOfAll(charts.flatMap(({ series }) => series));
    const key = `${this.name} panels`;
    const panel = (title, content) =>
      holder.append(element("div", {}, element("h5", {}, isolated(title)), content));
    const addBars = (at) => {
      const rows = charts.map(({ series }, segment) => ({
        label: labels[segment],
        point: series[at].points[0],
        ...seriesStyle(at),
      }));
      panel(charts[0].series[at].label, barList(rows, charts[0].unit, extent));
    };
    // A panel gets its width only when its neighbours are in place.
    const addTrend = (at) => {
      const chart = element("div", { className: "chart" });
      panel(labels[at], chart);
      return () => drawTrend(chart, { ...charts[at], key: `${key} of ${labels[at]}`, extent });
    };
    const [count, noun, add] =
      charts[0]?.windows.length === 1
        ? [charts[0].series.length, "values", addBars]
        : [labels.length, "segments", addTrend];
    clearCharts(holder);
    paged({ holder, key, count, page: isPrinting() ? count : PANELS_A_PAGE, noun, add });
  }

  drawOthers() {
    const subjects = { reports: "Reports", unlisted: "Unlisted share", generations: "Generations" };
    for (const [name, subject] of Object.entries(subjects)) {
      const [trends, holder] = [this.#data.trends[name], this.part(`.${name}`)];
      if (!trends) continue;
      drawTrend(holder, this.chartOf(trends, [...trends.names.keys()], this.segment, subject));
      if (trends.names.length > 1) {
        const entries = trends.names.map((label, position) => legendEntry(label, position));
        holder.prepend(element("div", { className: "legend" }, ...entries));
      }
    }
  }
}
