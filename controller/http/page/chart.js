// Users against channels. The daemon keeps only a link's last decisions, so the chart starts from
// those, and adds a sample at each poll.

const KEPT = 600;
const MARGIN = { left: 36, right: 6, top: 8, bottom: 20 };

export class Chart {
  constructor(svg) {
    this.svg = svg;
    this.clear();
  }

  clear() {
    this.points = [];
  }

  add(link) {
    if (link.ts < this.points.at(-1)?.ts) this.clear(); // the daemon's clock was set back
    const last = this.points.at(-1)?.ts ?? -Infinity;
    const decisions = link.decisions.filter(({ ts }) => last < ts && ts <= link.ts).reverse();
    const fresh = [...decisions, link].map(({ ts, users, channels }) => ({ ts, users, channels }));
    this.points = [...this.points, ...fresh].slice(-KEPT);
    this.draw();
  }

  draw() {
    const { points, svg } = this;
    const right = svg.clientWidth - MARGIN.right;
    const bottom = svg.clientHeight - MARGIN.bottom;
    const end = points.at(-1).ts;
    const span = Math.max(end - points[0].ts, 5);
    const most = Math.max(...points.map((point) => Math.max(point.users, point.channels)));
    const least = Math.min(...points.map((point) => Math.min(point.users, point.channels)));
    const step = roundUp((most - least) / 5, [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]);
    const base = step * Math.max(Math.ceil(least / step) - 1, 0);
    const top = step * (Math.floor(most / step) + 1);
    const x = (ts) => right - ((end - ts) / span) * (right - MARGIN.left);
    const y = (count) => bottom - ((count - base) / (top - base)) * (bottom - MARGIN.top);
    const steps = (key) =>
      `M${x(points[0].ts)} ${y(points[0][key])}` +
      points.map((point) => `H${x(point.ts)}V${y(point[key])}`).join("");

    const parts = [];
    for (let count = base; count <= top; count += step) {
      parts.push(
        shape("line", { x1: MARGIN.left, x2: right, y1: y(count), y2: y(count) }),
        shape("text", { x: MARGIN.left - 6, y: y(count) + 4, "text-anchor": "end" }, count),
      );
    }
    const labels = Math.max(right / 90, 2);
    const tick = roundUp(span / labels, [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 21600]);
    const [unit, size] = tick >= 3600 ? ["h", 3600] : tick >= 60 ? ["min", 60] : ["s", 1];
    for (let ago = 0; ago <= span; ago += tick) {
      const place = { x: x(end - ago), y: bottom + 15, "text-anchor": ago ? "middle" : "end" };
      parts.push(shape("text", place, ago ? `−${ago / size} ${unit}` : "now"));
    }
    const under = (key) => `${steps(key)}V${bottom}H${x(points[0].ts)}Z`;
    svg.replaceChildren(
      ...parts,
      shape("path", { class: "channels idle", d: under("channels") + under("users") }),
      shape("path", { class: "users", d: steps("users") }),
      shape("path", { class: "channels", d: steps("channels") }),
    );
  }
}

// The first of the steps that reaches the value, or else a multiple of the last.
function roundUp(value, steps) {
  return steps.find((step) => step >= value) ?? steps.at(-1) * Math.ceil(value / steps.at(-1));
}

function shape(tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}
