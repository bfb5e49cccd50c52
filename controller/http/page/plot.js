// One chart of a link's periods, drawn by uPlot. Each period is a level step, and an outage a hole.

import { element, write } from "./dom.js";
import { clock, day, number } from "./format.js";

const HEIGHT = 180;
const TICKS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];
const STEPS = Array.from({ length: 45 }, (_, at) => [1, 2, 5][at % 3] * 10 ** Math.floor(at / 3));

// Read at each drawing, since the theme may change.
const colour = (name, opacity = "") => () =>
  getComputedStyle(document.body).getPropertyValue(`--${name}`).trim() + opacity;

// The parts of the periods that lie outside the gaps.
function pieces({ periods, gaps }) {
  return periods.flatMap((period) => {
    const parts = [];
    let start = period.start;
    for (const gap of gaps) {
      if (gap.start >= period.end || (gap.end ?? Infinity) <= start) continue;
      parts.push({ ...period, start, end: gap.start });
      start = gap.end ?? Infinity;
    }
    return [...parts, { ...period, start }].filter((part) => part.start <= part.end);
  });
}

function columns(parts, series) {
  const points = parts.flatMap((part, index) => {
    const hole = parts[index + 1]?.start > part.end ? [[part.end, null]] : [];
    return [[part.start, part], [part.end, part], ...hole];
  });
  const values = series.map(({ key }) => points.map(([, part]) => part?.[key] ?? null));
  return [points.map(([ts]) => ts), ...values];
}

function timeLabels(_, ticks, __, ___, step) {
  return ticks.map((ts, index) => {
    const date = index && day(ts) === day(ticks[index - 1]) ? "" : day(ts) || (index ? "today" : "");
    return `${clock(ts).slice(0, step < 60 ? 8 : 5)}\n${date}`;
  });
}

export class Plot {
  constructor(parent, chart, onCursor) {
    const { title, format, series, bands = [] } = chart;
    this.chart = chart;
    this.parts = this.gaps = [];
    this.figures = new Map(series.filter(({ label }) => label).map((each) => [each, element("b")]));
    const legend = [
      ...[...this.figures].map(([each, figure]) => key(each, each.filled ? "" : each.dash ? "dashed" : "line", figure)),
      ...bands.map((each) => key(each, "")),
    ];
    const caption = element("figcaption", "", element("h4", "", title), element("p", "legend", ...legend));
    const frame = element("div", "frame");
    this.figure = parent.appendChild(element("figure", "", caption, frame));

    const axis = { stroke: colour("quiet"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false }, font: "11px system-ui, sans-serif", gap: 4 };
    const place = (name) => 1 + series.findIndex((each) => each.key === name);
    const options = {
      width: frame.clientWidth,
      height: HEIGHT,
      padding: [8, 26, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, points: { show: false }, sync: { key: "link" }, bind: { dblclick: () => null } },
      scales: { x: { range: () => this.range ?? [0, 1] }, y: { range: (_, __, most) => [0, 1.08 * (most || 1)] } },
      axes: [
        { ...axis, size: 34, space: 70, incrs: TICKS, values: timeLabels },
        { ...axis, size: 66, space: 20, incrs: STEPS, values: (_, ticks) => ticks.map(format) },
      ],
      series: [{}, ...series.map(line)],
      bands: bands.map((band) => ({ series: [place(band.from), place(band.to)], fill: colour(band.colour) })),
      hooks: {
        drawClear: [() => this.shade()],
        setCursor: [(plot) => onCursor(plot.cursor.left < 0 ? null : plot.posToVal(plot.cursor.left, "x"))],
      },
    };
    this.plot = new uPlot(options, columns([], series), frame);
    this.sizer = new ResizeObserver(() => frame.clientWidth && this.plot.setSize({ width: frame.clientWidth, height: HEIGHT }));
    this.sizer.observe(frame);
  }

  show(history, start, end) {
    [this.parts, this.gaps, this.range] = [pieces(history), history.gaps, [Math.min(start, end - 1), end]];
    this.plot.setData(columns(this.parts, this.chart.series));
  }

  showFigures(period) {
    for (const [{ key }, figure] of this.figures) write(figure, this.chart.format(period?.[key] ?? null));
  }

  remove() {
    this.sizer.disconnect();
    this.plot.destroy();
    this.figure.remove();
  }

  // Outages; and a strip for warm-ups, which is paler if they took only part of a period.
  shade() {
    if (!this.range) return;
    const { ctx, bbox } = this.plot;
    const [first, last] = this.range;
    const x = (ts) => Math.round(this.plot.valToPos(Math.min(Math.max(ts, first), last), "x", true));
    const paint = (name, start, end, opacity, height) => {
      Object.assign(ctx, { fillStyle: colour(name)(), globalAlpha: opacity });
      ctx.fillRect(x(start), bbox.top, Math.max(x(end) - x(start), 2), height);
    };
    ctx.save();
    for (const { start, end, warmup_seconds: warm, seconds } of this.parts) {
      if (warm) paint("warm", start, end, 0.4 + (0.6 * warm) / Math.max(seconds, warm), 5 * devicePixelRatio);
    }
    for (const { start, end } of this.gaps) paint("gap", start, end ?? last, 1, bbox.height);
    ctx.restore();
  }
}

function line({ colour: name, width = 2, dash, filled }) {
  const fill = filled ? colour(name, "99") : undefined;
  return { stroke: colour(name), width, dash: dash?.map((each) => each * devicePixelRatio), fill, points: { show: false } };
}

function key({ label, colour: name }, shape, ...figure) {
  const made = element("span", shape, `${label} `, ...figure);
  made.style.setProperty("--key", `var(--${name})`);
  return made;
}
