// What happened on a link, and was it worth it?

import { addressWith, chosen } from "./address.js";
import { showCharts } from "./charts.js";
import { $, element, fill, write } from "./dom.js";
import { count, day, duration, number, percent, rate, time } from "./format.js";

const SPANS = { 300: "5 minutes", 3600: "hour", 86400: "day" };
const GAPS_LISTED = 5;

function period({ ts, total, since_ts: since }, span) {
  if (!total) return `Nothing is known of the last ${SPANS[span]}.`;
  const today = day(total.start) && !day(total.end) ? " today" : "";
  const [start, end] = [time(total.start), time(total.end) + today];
  if (total.start <= ts - span) return `The last ${SPANS[span]}: ${start} to ${end}.`;
  const why = total.start - since < 1 ? ", when the daemon started," : "";
  return `Of the last ${SPANS[span]}, history runs from ${start}${why} to ${end}.`;
}

function showRates(total) {
  const rates = [
    ["Fixed minimum", total.fixed_rate_bps, "fixed"],
    ["With headend", total.rate_bps, "got"],
    ["Ideal", total.ideal_rate_bps, "ideal"],
  ];
  const row = () => element("div", "", element("span"), element("b", "number"), element("i"));
  fill($("rates"), total.rate_bps === null ? [] : rates, row, (line, [label, bps, kind]) => {
    write(line.children[0], label);
    write(line.children[1], rate(bps));
    line.className = kind;
    line.children[2].style.width = `${total.ideal_rate_bps && (100 * bps) / total.ideal_rate_bps}%`;
  });
}

function gain(total) {
  if (!total.rate_bps) return total.peak_users ? "" : "No user was present.";
  const times = (total.rate_bps / total.fixed_rate_bps).toFixed(1);
  return (
    `The mean rate was ${times} times the fixed minimum, and ${percent(total.rate_bps / total.ideal_rate_bps)} ` +
    "of the ideal, which retunes at every event."
  );
}

function cost(link, total) {
  const [hours, budget] = [total.seconds / 3600, link.budget_per_hour];
  const [spent, noun, each, exposure, saved] = link.per_user
    ? [total.retunes, "retune", " for each user", total.users * hours, link.per_user.pool]
    : [total.updates, "update", "", hours, link.bucket];
  const pace = exposure ? spent / exposure : 0;
  const text = `It took ${count(spent, noun)}: ${number(pace)} an hour${each}, on a budget of ${number(budget)}.`;
  if (pace <= budget || number(pace) === number(budget)) return text;
  return `${text} That is allowed because the link can save up ${number(saved)} tokens, and spend them in a burst.`;
}

function showGaps({ gaps, ts }) {
  const lines = gaps.slice(-GAPS_LISTED).reverse().map(({ start, end, cause }) =>
    end === null
      ? `Outage since ${time(start)}, ${duration(ts - start)} so far: ${cause}.`
      : `Outage at ${time(start)}, for ${duration(end - start)}: ${cause}.`,
  );
  if (gaps.length > GAPS_LISTED) lines.push(`And ${number(gaps.length - GAPS_LISTED)} earlier.`);
  fill($("gaps"), lines, () => element("li"), write);
}

export function showPast(link, history) {
  const { span } = chosen();
  for (const anchor of $("spans").children) {
    anchor.href = addressWith(anchor.dataset);
    anchor.ariaCurrent = anchor.dataset.span === span;
  }
  write($("period"), period(history, span));
  showGaps(history);
  $("past").hidden = !history.total;
  if (!history.total) return;
  showRates(history.total);
  write($("worth"), `${gain(history.total)} ${cost(link, history.total)}`);
  showCharts(link.sharing, history, span);
}
