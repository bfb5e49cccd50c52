// Is it healthy? The verdict, and the notices behind it.

import { $, element, fill, write } from "./dom.js";
import { ago, count, duration, number, sentence, time } from "./format.js";

// As in the alerts, in seconds.
const RECENT = 15 * 60;
const SILENT = 30 * 60;
const WORRYING = ["overfull", "down", "full", "starved"];

// Each has a `level` and a `text`, and a `brief` if it bears on the verdict.
function notices(hub) {
  const found = [];
  const add = (level, brief, text) => found.push({ level, brief: level !== "past" && brief, text });
  const levelAt = (ts) => (hub.ts - ts < RECENT ? "warn" : "past");
  const when = (ts) => `${ago(hub.ts - ts)}, at ${time(ts)}`;
  if (hub.trouble) add("bad", hub.trouble, `Not ready: ${hub.trouble}.`);
  if (!hub.reload_ok) {
    add("warn", "reload failed", "The last reload failed, so the configuration before it is in use. “headend check” says why.");
  }
  const silence = hub.ts - (hub.last_event_ts ?? hub.started_ts);
  if (silence > SILENT) add("warn", "feed silent", `No event has come for ${duration(silence)}.`);
  if (hub.losses) {
    const { count: times, ts, cause } = hub.losses;
    add(levelAt(ts), "messages lost", `Messages may have been lost ${times > 1 ? `${number(times)} times, last ` : ""}${when(ts)}: ${cause}.`);
  }
  for (const { reason, count: events, ts, topic, cause } of hub.invalid_events) {
    const place = topic ?? "a topic that the log names";
    add(levelAt(ts), "events refused", `${count(events, "event")} refused (${reason.replaceAll("_", " ")}), last ${when(ts)}, on ${place}: ${cause}.`);
  }
  return found;
}

function showVerdict(level, verdict, because, age, stale) {
  write($("verdict"), verdict);
  write($("because"), because);
  write($("age"), age);
  document.querySelector("header").className = level;
  document.body.classList.toggle("stale", stale);
  document.title = `${verdict} · ${age} · headend`;
}

function showNotices(found) {
  fill($("notices"), found, () => element("li"), (item, { level, text }) => {
    write(item, text);
    item.className = `card ${level}`;
  });
}

// When the figures were last true.
function oldFigures(hub) {
  const ts = hub.followed_ts;
  return ts === null ? "figures are from the saved state" : `figures are old, from ${time(ts)}`;
}

export function showHealth(hub) {
  const found = notices(hub);
  const links = WORRYING.filter((name) => hub.conditions[name]);
  const briefs = [
    ...new Set(found.map(({ brief }) => brief).filter(Boolean)),
    ...links.map((name) => `${count(hub.conditions[name], "link")} ${name}`),
  ];
  const warming = hub.links_with.warmup ? `, ${count(hub.links_with.warmup, "link")} warming up` : "";
  const because = briefs.join(", ") || `${count(hub.users, "user")} on ${count(hub.total, "link")}${warming}`;
  const event = hub.last_event_ts === null ? "no event yet" : `last event ${ago(hub.ts - hub.last_event_ts)}`;
  const age = hub.following ? event : `${oldFigures(hub)} · ${event}`;
  const [level, verdict] = hub.trouble ? ["bad", "Not ready"] : briefs.length ? ["warn", "Needs attention"] : ["good", "Healthy"];
  showVerdict(level, verdict, because, age, !hub.following);
  showNotices(found);
  const totals = [
    `${count(hub.users, "user")} under ${hub.prefix}/`,
    hub.shadow && "shadow mode: users don't get these rates",
    hub.time_scale !== 1 && `time × ${number(hub.time_scale)}`,
  ];
  write($("totals"), totals.filter(Boolean).join(" · "));
}

export function showNoAnswer(error, hub) {
  showVerdict("bad", "No answer", error.message, hub ? oldFigures(hub) : "no figures yet", true);
  showNotices([{ level: "bad", text: `${sentence(error.message)} This page keeps asking.` }]);
}
