// What several pages are made of.
import { escaped, h } from "./dom.js";
import { number } from "./format.js";
import { fromAPI } from "./path.js";
import { changed, here, to } from "./place.js";

// badge has a level: ok, busy, warn, bad or none. Each has a sign of its own, so colour is never the only cue.
export const badge = (level, text) => h("span", { class: `badge ${level}` }, text);

export const card = (id, title, aside, ...body) =>
  h("section", { id, class: "card" }, h("div", { class: "card-head" }, h("h2", {}, title), aside), body);

export const empty = (text) => h("p", { class: "empty" }, text);

// prose turns the `commands` of a sentence into code.
export const prose = (text) => text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? h("code", {}, part) : part));

// name shows a file's name or path so that it can neither reorder its neighbours nor hide a space at its ends.
export function name(text) {
  const parts = text.split("/").map((part) => h("bdi", { dir: "ltr" }, part.split(/(^ | $)/).map((piece, i) => (i % 2 ? escaped(piece) : piece))));
  return h("span", { class: "name", dir: "ltr" }, parts.flatMap((part, i) => (i ? ["/", part] : part)));
}

// fileLink takes a path as the API gives it.
export const fileLink = (path) => h("a", { href: to("files", { path: fromAPI(path) }) }, name(fromAPI(path)));

// bar shows fractions side by side; each is [kind, fraction].
export function bar(...fractions) {
  let x = 0;
  return h("svg", { class: "bar", "aria-hidden": "true" }, fractions.map(([kind, fraction]) => {
    const width = Math.min(Math.max(fraction * 100 || 0, 0), 100 - x);
    x += width;
    return h("rect", { class: kind, x: `${(x - width).toFixed(2)}%`, width: `${Math.max(width, 0).toFixed(2)}%`, height: "100%" });
  }));
}

// table has columns of [title, cell(row), class].
export function table(columns, rows) {
  return h("div", { class: "scroll" }, h("table", {},
    h("thead", {}, h("tr", {}, columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title)))),
    h("tbody", {}, rows.map((row) => h("tr", {}, columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row))))))));
}

// step is one of a pager's links, which stays in place when it leads nowhere.
export const step = (label, href) => h("a", { class: "button", href, "aria-disabled": !href && "true" }, label);

// paged is a table of one page of the rows that match the search. The options key and q say which.
export function paged(columns, rows, { text, key = "page", perPage = 25 }) {
  const { options } = here();
  const words = (options.q ?? "").toLowerCase().split(/\s+/);
  const found = rows.filter((row) => words.every((word) => text(row).toLowerCase().includes(word)));
  if (found.length === 0) return empty("Nothing matches the search.");
  const last = Math.ceil(found.length / perPage) - 1;
  const page = Math.min(Math.max(parseInt(options[key], 10) || 0, 0), last);
  const shown = found.slice(page * perPage, (page + 1) * perPage);
  return [table(columns, shown), last > 0 && h("div", { class: "pager" },
    h("span", {}, `${number(page * perPage + 1)}–${number(page * perPage + shown.length)} of ${number(found.length)}`),
    step("Previous", page > 0 && changed({ [key]: page - 1 })), step("Next", page < last && changed({ [key]: page + 1 })))];
}

export function search(label) {
  const oninput = (event) => location.replace(changed({ q: event.target.value, page: 0 }));
  return h("input", { id: "search", type: "search", placeholder: label, "aria-label": label, value: here().options.q ?? "", oninput });
}

// when draws a feed's value, or says why it cannot. An old value is shown only while the whole page is marked as old.
export function when(feed, live, draw) {
  if (feed.current || (feed.value && !live)) return draw(feed.value);
  return feed.error ? h("p", { class: "problem" }, feed.error.message) : empty("Asking the mds…");
}
