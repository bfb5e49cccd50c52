// Which charts a link has, and their common cursor.

import { $, write } from "./dom.js";
import { duration, number, rate, time } from "./format.js";
import { Plot } from "./plot.js";

// A series is a key of a period, its label and its colour's name in page.css. Later ones lie on
// top and are thinner, so that both show where two are equal.
const users = [
  { key: "peak_users", label: "peak", colour: "users", width: 1, dash: [3, 3] },
  { key: "users", label: "users", colour: "users" },
];
const rates = {
  title: "Mean rate of a user",
  format: rate,
  series: [
    { key: "ideal_rate_bps", label: "ideal", colour: "ideal", width: 4 },
    { key: "fixed_rate_bps", label: "fixed minimum", colour: "fixed", dash: [5, 3] },
    { key: "rate_bps", label: "got", colour: "got" },
  ],
};
const capacity = {
  title: "Capacity",
  format: rate,
  series: [
    { key: "capacity_bps", label: "mean", colour: "channels", width: 3 },
    { key: "lowest_capacity_bps", label: "lowest", colour: "channels", width: 1, dash: [3, 3] },
    { key: "used_bps", label: "in use", colour: "got", width: 1.5 },
  ],
};
const counts = (key) => ({
  title: `${key[0].toUpperCase()}${key.slice(1)} and refused arrivals`,
  format: number,
  series: [
    { key, label: key, colour: "fixed", width: 0, filled: true },
    { key: "denied", label: "refused", colour: "bad", width: 0, filled: true },
  ],
});
const CHARTS = {
  equal: [
    {
      title: "Users and channels",
      format: number,
      series: [
        { key: "channels", label: "channels", colour: "channels", width: 4 },
        { key: "carried_channels", colour: "channels", width: 0.5 },
        ...users,
      ],
      bands: [
        { from: "carried_channels", to: "users", label: "idle", colour: "idle" },
        { from: "channels", to: "carried_channels", label: "lost to a fade", colour: "faded" },
      ],
    },
    rates,
    capacity,
    counts("updates"),
  ],
  "per-user": [{ title: "Users", format: number, series: users }, rates, capacity, counts("retunes")],
};

let plots = [];
let shown = { sharing: null, history: null };
let cursor = null;

// The legends give the period under the cursor, or else the whole.
function showFigures(ts) {
  cursor = ts;
  const { periods, gaps, total } = shown.history;
  const under = ({ start, end }) => ts !== null && start <= ts && ts <= (end ?? Infinity);
  const gap = gaps.find(under);
  const period = gap ? null : (periods.find(under) ?? total);
  const lengths = periods.map(({ start, end }) => end - start).sort((a, b) => a - b);
  const step = duration(Math.max(lengths[lengths.length >> 1], 1));
  const text = gap
    ? `Outage: ${gap.cause}.`
    : period === total
      ? `Each step is the mean or count of about ${step}. Point at one for its figures.`
      : `Figures of ${time(period.start)} to ${time(period.end)}.`;
  write($("cursor"), text);
  for (const plot of plots) plot.showFigures(period);
}

export function showCharts(sharing, history, span) {
  const changed = sharing !== shown.sharing;
  shown = { sharing, history };
  if (changed) {
    for (const plot of plots) plot.remove();
    plots = CHARTS[sharing].map((chart) => new Plot($("charts"), chart, showFigures));
  }
  const start = Math.min(history.total.start, history.gaps[0]?.start ?? Infinity);
  for (const plot of plots) plot.show(history, Math.max(start, history.ts - span), history.ts);
  showFigures(cursor);
}
