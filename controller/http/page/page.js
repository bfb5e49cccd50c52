// Polls the JSON and fills in the page. Whatever comes from the daemon is written as text.

import { Chart } from "./chart.js";

const PAGE = 100;
const REASONS = {
  growth: "making room for more users",
  slack: "giving idle channels back",
  "last-token": "the last token buys the most channels",
  warmup: "the users are not known yet",
  pin: "an operator set a floor",
  capacity: "the capacity changed",
  reload: "the link's rates were changed",
  recovery: "the saved state can't be trusted",
};
const MEANINGS = {
  overfull: (link) => `More users than the ${link.users_that_fit} that fit in ${rate(link.capacity_bps)}. All have the minimum rate.`,
  full: () => "Every channel is taken, or an arrival was refused within the last mean stay.",
  starved: () => "Some channels are idle, and there is no token to spare for removing them.",
  warmup: (link) =>
    `Held at the minimum rate until a snapshot or a full round of heartbeats comes, or ` +
    (link.warmup_seconds === null
      ? "until enough stays have been seen."
      : `for about ${duration(link.warmup_seconds)}.`),
  pinned: (link) => `Pinned at ${link.pin} channels or more for ${duration(link.pin_seconds)}.`,
  ok: (link) =>
    link.per_user
      ? "Each user has a rate of its own."
      : `Runs between ${link.k_min} and ${link.k_max} channels.`,
};

const $ = (id) => document.getElementById(id);
const chart = new Chart($("chart"));
let limit = PAGE;
let chosen = inAddress();
let charted = null;

const number = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const percent = (share) => (share === null ? "–" : `${(100 * share).toFixed(1)}%`);
const tokens = (value) => (Math.floor(10 * value) / 10).toFixed(1); // 1.96 is not yet two
const query = (values) => new URLSearchParams(values).toString();

function scaled(value, units) {
  const [size, unit] = units.find(([size]) => value >= size) ?? units.at(-1);
  return `${Number((value / size).toPrecision(3))} ${unit}`;
}
const duration = (seconds) => scaled(seconds, [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]]);
const rate = (bps) => scaled(bps, [[1e9, "Gbps"], [1e6, "Mbps"], [1e3, "kbps"], [1, "bps"]]);

function inAddress() {
  return new URLSearchParams(location.hash.slice(1)).get("link");
}

// Unchanged text is left alone, so that it can be selected and copied.
function write(element, text) {
  if (element.textContent !== String(text)) element.textContent = text;
}

// Gives a table's body one row for each item. Rows are reused, so focus and scrolling stay put.
function fill(body, items, show) {
  const headings = [...body.parentElement.tHead.rows[0].cells];
  while (body.rows.length > items.length) body.deleteRow(-1);
  while (body.rows.length < items.length) {
    const row = body.insertRow();
    for (const heading of headings) row.insertCell().className = heading.className;
  }
  items.forEach((item, index) => show(body.rows[index], item));
}

function showLink(row, link) {
  const [name, ...cells] = row.cells;
  const anchor = name.firstChild ?? name.appendChild(document.createElement("a"));
  write(anchor, link.link);
  anchor.title = link.link;
  anchor.href = `#${query({ link: link.link })}`;
  const channels = link.sharing === "equal" ? link.channels : link.sharing;
  const texts = [link.condition, link.users, channels, percent(link.efficiency)];
  texts.forEach((text, index) => write(cells[index], text));
  cells[0].className = link.condition;
  row.classList.toggle("chosen", link.link === chosen);
}

function showDecision(row, { ts, seq, users, channels, tokens: left, reason }) {
  const time = new Date(1000 * ts).toLocaleTimeString("en-GB");
  const texts = [time, seq, users, channels, tokens(left), reason, REASONS[reason] ?? ""];
  texts.forEach((text, index) => write(row.cells[index], text));
}

function showTrouble(text, stale) {
  write($("trouble"), text);
  $("trouble").hidden = !text;
  document.body.classList.toggle("stale", stale);
}

function showOverview(hub) {
  if (!hub) return showTrouble("The daemon does not answer. These figures are old.", true);
  const troubles = [
    hub.trouble && `Not ready: ${hub.trouble}.`,
    !hub.reload_ok && "The last reload failed, so the configuration before it is in use.",
  ];
  showTrouble(troubles.filter(Boolean).join(" "), false);
  const totals = [
    `prefix ${hub.prefix}`,
    hub.shadow && "shadow mode",
    hub.time_scale !== 1 && `time × ${hub.time_scale}`,
    count(hub.total, "link"),
    count(hub.users, "user"),
    ...Object.entries(hub.conditions).map(([name, n]) => n && name !== "ok" && `${number(n)} ${name}`),
  ];
  write($("totals"), totals.filter(Boolean).join(" · "));

  if (chosen === null && hub.links.length) choose(hub.links[0].link);
  fill($("links"), hub.links, showLink);
  const none = hub.total ? "No link matches." : "No links yet. Each appears with its first event.";
  const some = `${number(hub.links.length)} of ${count(hub.matched, "link")}, worst first.`;
  write($("shown"), hub.matched ? some : none);
  $("more").hidden = hub.links.length === hub.matched;
}

function tile(id, value, note, share) {
  write($(id).querySelector("b"), value);
  write($(id).querySelector("small"), note);
  if (share !== undefined) $(id).querySelector("progress").value = share;
}

function showDetail(link) {
  if (!link) return;
  $("detail").hidden = false;
  $("detail").classList.toggle("missing", "error" in link);
  write($("name"), chosen);
  if ("error" in link) return write($("meaning"), "The daemon has no link of this name.");

  write($("condition"), link.condition);
  $("condition").className = link.condition;
  $("json").href = `api/link?${query({ name: link.link })}`;
  write($("meaning"), MEANINGS[link.condition](link));
  write($("users"), count(link.users, "user"));
  $("detail").classList.toggle("per-user", Boolean(link.per_user));
  if (charted !== link.link) chart.clear();
  charted = link.link;
  chart.add(link);

  const { updates_per_hour: updates, budget_per_hour: budget, bucket, levels, efficiency } = link;
  const allowed = Math.floor(bucket + (budget * link.recent_seconds) / 3600);
  const pace = `${number(updates)} an hour, budget ${number(budget)}`;
  const load = `load ${number(link.load_erlangs)} erlangs`;
  const oldest = link.oldest_user_seconds === null ? "–" : duration(link.oldest_user_seconds);
  write($("updates").firstChild, `Updates in ${duration(link.recent_seconds)}`);
  tile("updates", `${link.recent_updates} of ${allowed}`, pace, link.recent_updates / allowed);
  tile("level", `${link.level} (0 to ${levels - 1})`, load, (link.level + 1) / levels);
  const most = link.configured_capacity_bps;
  const room = `of ${rate(most)}; room for ${count(link.users_that_fit, "user")}`;
  tile("capacity", rate(link.capacity_bps), room, link.capacity_bps / most);
  tile("oldest", oldest, `${count(link.arrivals, "arrival")}, ${number(link.denied)}\u00a0refused`);
  if (link.per_user) return showPerUser(link);
  write($("channels"), count(link.channels, "channel"));
  write($("rate"), `${rate(link.rate_bps)} each`);
  tile("tokens", `${tokens(link.tokens)} of ${bucket}`, "one buys an update", link.tokens / bucket);
  tile("efficiency", percent(efficiency), "since the daemon began", efficiency ?? 0);
  fill($("decisions"), link.decisions, showDecision);
}

function showPerUser(link) {
  const { pool, lowest_rate_bps: low, highest_rate_bps: high, allocated_bps: all } = link.per_user;
  write($("channels"), "");
  write($("rate"), low === null ? "" : `at ${rate(low)} to ${rate(high)}; ${rate(all)} in all`);
  const spare = Math.max(link.tokens, 0);
  tile("tokens", `${number(Math.floor(spare))} of ${pool}`, "spare; one buys a retune", spare / pool);
  const each = link.arrivals ? `${number(link.retunes / link.arrivals)} for each arrival` : "";
  tile("retunes", number(link.retunes), each);
  tile("efficiency", percent(link.efficiency), "fair, since the daemon began", link.efficiency ?? 0);
}

// Calls `show` with the JSON at `address()`, or with null, again and again while the tab is in view.
// Returns a function that asks at once, and drops any answer still on its way.
function poll(address, show, period) {
  let timer, latest;
  async function ask() {
    clearTimeout(timer);
    const mine = (latest = Symbol());
    if (address() && !document.hidden) {
      const answer = await fetch(address(), { signal: AbortSignal.timeout(10_000) })
        .then((response) => response.json())
        .catch(() => null);
      if (mine !== latest) return;
      show(answer);
    }
    timer = setTimeout(ask, period);
  }
  ask();
  return ask;
}

const askDetail = poll(() => chosen && `api/link?${query({ name: chosen })}`, showDetail, 500);
const askOverview = poll(
  () => `api/links?${query({ search: $("search").value, limit })}`,
  showOverview,
  2000,
);

function choose(name) {
  chosen = name;
  askDetail();
}

addEventListener("hashchange", () => {
  choose(inAddress());
  askOverview();
});
$("links").addEventListener("click", ({ target }) => {
  if (!target.closest("a")) target.closest("tr")?.querySelector("a").click();
});
$("search").addEventListener("input", () => {
  limit = PAGE;
  askOverview();
});
$("more").addEventListener("click", () => {
  limit += PAGE;
  askOverview();
});
