// Where the user is, kept in the address as #page?key=value so that links and the Back button work.
import { decode, query } from "./path.js";

export function here() {
  const [, page, parameters = ""] = location.hash.match(/^#?([^?]*)(?:\?(.*))?$/s);
  const pairs = parameters.split("&").map((pair) => pair.match(/^([^=]*)=?(.*)$/s).slice(1).map(decode));
  return { page, options: Object.fromEntries(pairs) };
}

export const to = (page, options = {}) => `#${page}${query(options)}`;

// changed is a link to this page with some other options.
export function changed(options) {
  const now = here();
  return to(now.page, { ...now.options, ...options });
}
