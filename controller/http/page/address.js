// All that the reader has chosen lives in the URL's fragment, so it can be shared and gone back to.

const DEFAULTS = { link: "", search: "", condition: "", page: "1", span: "3600" };
const ALLOWED = {
  condition: /^(overfull|down|full|starved|warmup|pinned|ok)$/,
  page: /^[1-9]\d{0,3}$/,
  span: /^(300|3600|86400)$/,
};

export function chosen() {
  const given = [...new URLSearchParams(location.hash.slice(1))];
  const usable = given.filter(([key, value]) => key in DEFAULTS && (ALLOWED[key]?.test(value) ?? true));
  return { ...DEFAULTS, ...Object.fromEntries(usable) };
}

export function addressWith(changes) {
  const entries = Object.entries({ ...chosen(), ...changes });
  return `#${new URLSearchParams(entries.filter(([key, value]) => String(value) !== DEFAULTS[key]))}`;
}

// Unlike following a link, this adds no step for Back.
export function amend(changes) {
  location.replace(addressWith(changes));
}
