// The list of links. Rows keep their places until the reader asks, so none moves from under a
// finger or the focus.

import { addressWith, amend, chosen } from "./address.js";
import { $, element, fillTable, write, writeConditions } from "./dom.js";
import { count, number, percent, rate } from "./format.js";

const PAGE = 100;
const LONG = 12; // a longer name gets a line of its own

let rows = [];
let selection = "";

const currentSelection = ({ search, condition, page }) => JSON.stringify([search, condition, page]);

export function sortAgain() {
  selection = "";
}

export function listQuery() {
  const { search, condition, page } = chosen();
  const held = selection === currentSelection(chosen()) ? rows.map(({ key }) => key) : [];
  return { search, condition, offset: PAGE * (page - 1), limit: PAGE, held: held.join(" ") };
}

export function showList(hub) {
  const choice = chosen();
  if (selection !== currentSelection(choice)) {
    [rows, selection] = [[], currentSelection(choice)];
    $("links").closest(".scroll").scrollTop = 0;
  }
  const fresh = new Map([...hub.held, ...hub.links].map((link) => [link.link, link]));
  const names = new Set(rows.map(({ link }) => link));
  const kept = rows.map(({ link, key }) => fresh.get(link) ?? { link, key, gone: true });
  rows = [...kept, ...hub.links.filter(({ link }) => !names.has(link))].slice(0, PAGE);
  fillTable($("links"), rows, (row, link) => showRow(row, link, choice.link));
  showControls(hub, choice);
}

function showRow(row, link, open) {
  const [name, conditions, ...cells] = row.cells;
  const anchor = name.firstChild ?? name.appendChild(element("a", "name"));
  write(anchor, link.link);
  row.classList.toggle("long", link.link.length > LONG);
  anchor.href = addressWith({ link: link.link });
  anchor.ariaCurrent = link.link === open;
  const worstAndPin = (condition, place) => !place || condition === "pinned";
  writeConditions(conditions, link.gone ? ["removed"] : link.conditions.filter(worstAndPin));
  const texts = link.gone
    ? ["", "", ""]
    : [`${number(link.users)} / ${number(link.users_that_fit)}`, rate(link.mean_rate_bps), percent(link.hour_efficiency)];
  texts.forEach((text, index) => write(cells[index], text));
}

function showControls(hub, { search, condition, page }) {
  const sorted = rows.length === hub.links.length && rows.every(({ link }, at) => link === hub.links[at].link);
  const before = PAGE * (page - 1);
  const range = hub.matched > PAGE ? `${number(before + 1)}–${number(before + rows.length)} of ` : "";
  const none = hub.total ? "No link matches." : "No links yet. Each appears with its first event.";
  const some = `${range}${count(hub.matched, "link")}, ${sorted ? "worst first" : "order is old"}`;
  write($("shown"), rows.length ? some : none);
  $("sort").ariaDisabled = sorted; // not `disabled`, which would drop the focus
  $("previous").hidden = $("next").hidden = hub.matched <= PAGE && !before;
  $("previous").disabled = !before;
  $("next").disabled = before + PAGE >= hub.matched;

  Object.entries(hub.links_with).forEach(([name, links], index) => {
    const option = $("filter").options[index + 1] ?? $("filter").appendChild(new Option("", name));
    // Rewriting an option would close the menu in some browsers.
    if (!option.text || document.activeElement !== $("filter")) write(option, `${name} (${number(links)})`);
  });
  if ($("filter").value !== condition) $("filter").value = condition;
  if ($("search").value !== search) $("search").value = search;
}

$("links").addEventListener("click", ({ target }) => {
  if (!target.closest("a")) target.closest("tr")?.querySelector("a").click();
});
$("search").addEventListener("input", ({ target }) => amend({ search: target.value, page: 1 }));
$("filter").addEventListener("change", ({ target }) => amend({ condition: target.value, page: 1 }));
for (const [id, step] of [["previous", -1], ["next", 1]]) {
  $(id).addEventListener("click", () => amend({ page: Math.max(Number(chosen().page) + step, 1) }));
}
