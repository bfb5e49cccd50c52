// One link as it is now: what is wrong with it, its figures, and its last decisions.

import { $, element, fill, fillTable, write, writeCells, writeConditions } from "./dom.js";
import { ago, count, duration, number, percent, rate, sentence, time, tokens } from "./format.js";

const REASONS = {
  start: "a new link starts at the minimum rate",
  growth: "making room for more users",
  slack: "handing out idle capacity",
  "last-token": "the last token buys only the minimum rate",
  warmup: "the users are not known yet",
  pin: "an operator set a floor",
  capacity: "the capacity changed",
  reload: "the link's configuration changed",
  recovery: "the saved state can't be trusted",
  released: "no entry of the configuration matched the link",
  arrival: "a newcomer's first rate",
  details: "the same rate, with new details",
};

const minimum = (link) => `the minimum of ${rate(link.min_rate_bps)}`;
const refusals = (link) =>
  link.denied ? `, and the last of ${count(link.denied, "refusal")} was ${ago(link.denied_seconds)}` : "";
const shortfall = (link) =>
  `users get ${rate(link.mean_rate_bps)} where ${rate(link.ideal_rate_bps)} would be ideal`;

const MEANINGS = {
  overfull: (link) =>
    `${count(link.users, "user")} present, but ${rate(link.capacity_bps)} has room for ${number(link.users_that_fit)} at ${minimum(link)}, so all may get less`,
  down: (link) =>
    `it carries ${rate(link.capacity_bps)}, too little for one user at ${minimum(link)}, so every arrival is refused`,
  full: (link) =>
    `${number(link.users)} of the ${count(link.users_that_fit, "place")} in ${rate(link.capacity_bps)} ${link.users === 1 ? "is" : "are"} taken${refusals(link)}`,
  starved: (link) =>
    `${shortfall(link)}, because raising rates takes two tokens and it has ${tokens(link.tokens)}`,
  warmup: (link) =>
    `held at ${minimum(link)} while users may be unknown, until a snapshot, a round of heartbeats or ` +
    (link.warmup_seconds === null ? "enough other events come" : `about ${duration(link.warmup_seconds)} more`),
  pinned: (link) =>
    `an operator pinned it to keep room for ${count(link.pin, "user")}, for ${duration(link.pin_seconds)} more`,
  ok: (link) =>
    link.mean_rate_bps === null
      ? `no users now, and room for ${number(link.users_that_fit)}`
      : `${count(link.users, "user")} at ${link.per_user ? "a mean of " : ""}${rate(link.mean_rate_bps)}, where the ideal is ${rate(link.ideal_rate_bps)}`,
};

// Each is a title, a figure and a note.
function tiles(link) {
  const { per_user: perUser, capacity_bps: capacity, configured_capacity_bps: configured } = link;
  const doubtful = link.doubtful_users ? `; room is kept for ${number(link.doubtful_users)} in doubt` : "";
  const longest = link.oldest_user_seconds === null ? "none present" : `longest stay ${duration(link.oldest_user_seconds)}`;
  const budget = `${number(link.budget_per_hour)} an hour`;
  return [
    ["Users", `${number(link.users)} of ${number(link.users_that_fit)}`, longest + doubtful],
    perUser
      ? ["Mean rate", rate(link.mean_rate_bps), `${percent(perUser.fair_efficiency)} of the fair shares since the daemon started`]
      : ["Rate", rate(link.rate_bps), `${count(link.channels, "channel")}, of ${number(link.k_min)} to ${number(link.k_max)}`],
    ["Capacity", rate(capacity), capacity < configured ? `faded from ${rate(configured)}` : "as configured"],
    perUser
      ? ["Spare tokens", `${number(Math.floor(tokens(link.tokens)))} of ${number(perUser.pool)}`, `a retune costs one; each user earns ${budget}`]
      : ["Tokens", `${tokens(link.tokens)} of ${link.bucket}`, `an update costs one; it earns ${budget}`],
  ];
}

const className = (name) => name ?? "no class";

function showDecisions({ per_user: perUser, decisions }) {
  const rates = perUser?.latest_rates.length;
  const rows = rates
    ? perUser.latest_rates.map((each) => [each, className(each.class), rate(each.rate_bps)])
    : decisions.map((each) => [each, number(each.users), number(each.channels)]);
  write($("decided"), rates ? "Latest rates of the users present" : "Last decisions");
  write($("whom"), rates ? "Class" : "Users");
  write($("what"), rates ? "Rate" : "Channels");
  fillTable($("decisions"), rows, (row, [{ ts, reason }, ...figures]) => {
    writeCells(row, [time(ts), ...figures, `${reason}: ${REASONS[reason] ?? ""}`]);
  });
}

export function showLink(link) {
  write($("name"), link.link);
  writeConditions($("conditions"), link.conditions);
  $("json").href = `api/link?${new URLSearchParams({ name: link.link })}`;
  write($("meaning"), link.conditions.map((each) => sentence(MEANINGS[each](link))).join(" "));
  const tile = () => element("div", "", element("dt"), element("dd", "figure"), element("dd", "quiet small"));
  fill($("tiles"), tiles(link), tile, writeCells);

  const classes = link.per_user?.classes ?? [];
  $("classes").closest(".scroll").hidden = !classes.length;
  fillTable($("classes"), classes, (row, each) => {
    const rates = [each.lowest_rate_bps, each.median_rate_bps, each.highest_rate_bps, each.fair_share_bps];
    writeCells(row, [className(each.class), each.weight, number(each.users), ...rates.map(rate)]);
  });
  showDecisions(link);
}
