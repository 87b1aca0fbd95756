// Asks the mds. The token stays in this tab, and leaves it only in the Authorization header.
import { query } from "./path.js";

const key = "terrace-token";
let token = "";
let clockAhead = 0;

// A browser that is set to keep nothing throws here; the token then lasts until the page is reloaded.
function withStorage(use) {
  try {
    use(sessionStorage);
  } catch {}
}

withStorage((storage) => (token = storage.getItem(key) ?? ""));

export const hasToken = () => token !== "";

export function setToken(text) {
  token = text;
  withStorage((storage) => (text ? storage.setItem(key, text) : storage.removeItem(key)));
}

// Refused means that the token is wrong, has been rotated, or may not read.
export class Refused extends Error {}

// serverNow is the time by the mds's clock, which gave every time in its answers.
export const serverNow = () => Date.now() + clockAhead;

export async function get(route, parameters, signal) {
  const response = await fetch(`v1/${route}${query(parameters)}`, {
    headers: { Authorization: `Bearer ${token}` }, cache: "no-store", redirect: "error", signal,
  }).catch((error) => {
    throw new Error(error.name === "TimeoutError" ? "the request timed out" : "the connection failed");
  });
  if (response.ok) {
    const ahead = Date.parse(response.headers.get("Date")) - Date.now();
    clockAhead = Math.abs(ahead) > 2000 ? ahead : 0; // the header has only seconds
    return response.json();
  }
  const problem = await response.json().catch(() => null);
  const cause = problem?.detail ?? `HTTP ${response.status} ${response.statusText}`;
  throw [401, 403].includes(response.status) ? new Refused(cause) : new Error(cause);
}
