// Asking the daemon, through whatever proxy stands in the way.

const TIMEOUT_MS = 8000;

// Throws an Error that says what went wrong, unless the answer is the daemon's and has `key`.
export async function get(path, query, key) {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { signal }).catch(() => {
    throw new Error("the daemon does not answer");
  });
  const body = await response.json().catch(() => null);
  if (response.ok && body?.[key] !== undefined) return body;
  const what = response.ok ? "something other than the daemon's figures" : `HTTP ${response.status}`;
  throw Object.assign(new Error(`the answer was ${what}`), { status: response.status });
}

// Calls `show` with the result of `ask`, or `fail` with the error, for ever, `pause()` ms apart.
// Returns a function that asks at once, and drops any answer still on its way.
export function poll(ask, show, fail, pause) {
  let timer, latest;
  async function again() {
    clearTimeout(timer);
    const mine = (latest = Symbol());
    try {
      const answer = await ask();
      if (mine === latest) show(answer);
    } catch (error) {
      if (mine === latest) fail(error);
    } finally {
      if (mine === latest) timer = setTimeout(again, pause());
    }
  }
  again();
  return again;
}
