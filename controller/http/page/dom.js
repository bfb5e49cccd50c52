// Whatever comes from the daemon goes into the page through these, as text.

export const $ = (id) => document.getElementById(id);

export function element(tag, className = "", ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// Unchanged text is left alone, so that it can be selected and copied.
export function write(target, text) {
  if (target.textContent !== String(text)) target.textContent = text;
}

// Gives `parent` one child for each item. Children are reused, so focus and selection stay put.
export function fill(parent, items, make, show) {
  while (parent.children.length > items.length) parent.lastChild.remove();
  while (parent.children.length < items.length) parent.append(make());
  items.forEach((item, index) => show(parent.children[index], item));
}

// The same for a table's body. Each cell takes the class of its heading.
export function fillTable(body, items, show) {
  const headings = [...body.parentElement.tHead.rows[0].cells];
  const cells = () => headings.map(({ className }) => element("td", className));
  fill(body, items, () => element("tr", "", ...cells()), show);
}

export function writeCells(row, texts) {
  texts.forEach((text, index) => write(row.children[index], text));
}

export function writeConditions(parent, conditions) {
  fill(parent, conditions, () => element("span"), (tag, condition) => {
    write(tag, condition);
    tag.className = `condition ${condition}`;
  });
}
