// Joins the address, the daemon's JSON and the parts of the page.

import { amend, chosen } from "./address.js";
import { $, write } from "./dom.js";
import { showHealth, showNoAnswer } from "./health.js";
import { showLink } from "./link.js";
import { listQuery, showList, sortAgain } from "./list.js";
import { showPast } from "./past.js";
import { get, poll } from "./poll.js";

let latest = null;

async function ask() {
  const [address, { link: name, span }] = [location.hash, chosen()];
  const wanted = name && !document.hidden; // out of view, only the tab's title shows
  const [hub, detail] = await Promise.all([
    get("api/links", listQuery(), "links"),
    wanted ? askDetail(name, span) : undefined,
  ]);
  return { address, hub, detail };
}

// A 404 is the daemon's own if the list of links arrives beside it.
function askDetail(name, seconds) {
  const both = [get("api/link", { name }, "link"), get("api/history", { name, seconds }, "periods")];
  return Promise.all(both).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
}

function show({ address, hub, detail }) {
  if (address !== location.hash) return;
  latest = hub;
  showHealth(hub);
  showList(hub);
  if (!chosen().link && hub.links.length) amend({ link: hub.links[0].link });
  if (detail === undefined && chosen().link) return;
  $("detail").hidden = !detail;
  $("missing").hidden = detail !== null;
  write($("missing"), `The daemon has no link named “${chosen().link}”.`);
  if (detail) {
    showLink(detail[0]);
    showPast(...detail);
  }
}

const pause = () => (document.hidden ? 15_000 : latest?.total > 1000 ? 3000 : 1000);
const refresh = poll(ask, show, (error) => showNoAnswer(error, latest), pause);

addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refresh);
$("sort").addEventListener("click", () => {
  sortAgain();
  refresh();
});
