// The server. The token is kept in localStorage, which other ports' pages cannot read, as they could a cookie.

const KEY = "toolhand-token";
const PACE = 40; // ms between requests for changes, so that a fast stream arrives in batches

/** Move a token from the address into storage, and say whether there was one. */
export function takeToken() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token === null) return false;
  localStorage.setItem(KEY, token.replace(/[^!-~]/g, ""));
  history.replaceState(null, "", location.pathname);
  return true;
}

export class Locked extends Error {
  message = "This page needs its token. Open the address that “toolhand web” printed; it is new at each start.";
}

export async function request(name, body = {}, signal = undefined) {
  const token = localStorage.getItem(KEY);
  if (!token) throw new Locked();
  const text = JSON.stringify(body, (_, value) => value?.toWellFormed?.() ?? value);
  const options = { method: "POST", headers: { Authorization: `Bearer ${token}` }, body: text, signal };
  const response = await fetch(`api/${name}`, options).catch(() => {
    throw new Error("The server does not answer. Is “toolhand web” still running?");
  });
  if (response.ok) return response;
  if (response.status === 401) throw new Locked();
  const refusal = await response.json().catch(() => null);
  throw new Error(refusal?.error.message ?? `The server failed with status ${response.status}.`);
}

export const call = async (...args) => (await request(...args)).json();

function rest(ms) {
  return new Promise((wake) => {
    setTimeout(wake, ms);
    document.onvisibilitychange = wake;
  });
}

/** Pass on a conversation's changes until `signal` ends it. `trouble` gets an error, or null once that is over. */
export async function follow(conversation, signal, apply, trouble) {
  let [epoch, version, failed] = ["", 0, false];
  while (!signal.aborted) {
    try {
      const changes = await call("changes", { conversation, epoch, version }, signal);
      if (signal.aborted) return;
      apply(changes, changes.epoch !== epoch);
      ({ epoch, version } = changes);
      if (failed) trouble(null);
      failed = false;
    } catch (error) {
      if (signal.aborted) return;
      trouble(error);
      if (error instanceof Locked) return;
      failed = true;
    }
    // A browser has six connections to a server for all its tabs, so one in the background seldom takes one.
    await rest(document.hidden ? 10_000 : failed ? 2000 : PACE);
  }
}
