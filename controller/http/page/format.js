// Numbers and times as the page writes them. Times are in the reader's zone.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const TENTHS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const RATES = [[1e9, "Gbps"], [1e6, "Mbps"], [1e3, "kbps"], [1, "bps"]];
const DURATIONS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];

export const number = (value) => (value === null ? "–" : (value < 10 ? TENTHS : WHOLE).format(value));
export const count = (value, noun) => `${number(value)} ${noun}${number(value) === "1" ? "" : "s"}`;
export const percent = (share) => (share === null ? "–" : `${(100 * share).toFixed(1)}%`);
export const tokens = (value) => Math.floor(10 * Math.max(value, 0)) / 10; // 1.96 is not yet two
export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;

export function rate(bps) {
  if (bps === null) return "–";
  const rounded = Number(bps.toPrecision(3));
  const [size, unit] = RATES.find(([size]) => rounded >= size) ?? RATES.at(-1);
  return `${Number((rounded / size).toPrecision(3))}\u00a0${unit}`;
}

export function duration(seconds) {
  const [size, unit] = DURATIONS.find(([size]) => seconds >= 0.995 * size) ?? DURATIONS.at(-1);
  return `${number(size === 1 ? Math.round(Math.max(seconds, 0)) : seconds / size)}\u00a0${unit}`;
}

export const ago = (seconds) => (seconds < 1 ? "just now" : `${duration(seconds)} ago`);
export const clock = (ts) => new Date(1000 * ts).toLocaleTimeString("en-GB");

// Empty for today.
export function day(ts) {
  const [then, now] = [new Date(1000 * ts), new Date()];
  if (then.toDateString() === now.toDateString()) return "";
  const year = then.getFullYear() === now.getFullYear() ? undefined : "numeric";
  return then.toLocaleDateString("en-GB", { day: "numeric", month: "short", year });
}

export const time = (ts) => `${day(ts)} ${clock(ts)}`.trim();
