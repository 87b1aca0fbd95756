// The file browser. It reads a page of a folder at a time, in the folder's own order.
import { h } from "./dom.js";
import { explanation, stateBadge } from "./explain.js";
import { date, number, size } from "./format.js";
import { card, empty, name, step, table, when } from "./parts.js";
import { baseName, fromAPI } from "./path.js";
import { changed, to } from "./place.js";

const perPage = 50;

export function filesPage(page) {
  const path = `/${(page.options.path ?? "").split("/").filter(Boolean).join("/")}`;
  return [
    h("h1", { class: "unseen" }, "Files"),
    h("div", { class: "spread" }, crumbs(path), goTo()),
    h("div", { id: "browser", class: "page" }, path === "/" ? shares(page) : browse(page, path)),
  ];
}

function crumbs(path) {
  const parts = path.split("/").filter(Boolean);
  const link = (text, n) => h("a", { href: to("files", { path: `/${parts.slice(0, n).join("/")}` }), "aria-current": n === parts.length && "page" }, text);
  return h("nav", { class: "crumbs", "aria-label": "Path" }, link("Shares", 0), parts.map((part, i) => [" / ", link(name(part), i + 1)]));
}

function goTo() {
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = to("files", { path: fromAPI(event.target.querySelector("input").value) });
    event.target.reset();
  };
  return h("form", { class: "tools", onsubmit },
    h("input", { id: "go-to", placeholder: "/share/folder/file", "aria-label": "Go to a path", required: true, spellcheck: "false", autocomplete: "off" }),
    h("button", {}, "Go"));
}

function shares({ status, live, want }) {
  const list = (names) => table([["Name", (share) => entryLink({ path: `/${share}`, type: "folder" })]], names);
  return card("entries", "Shares", null, status.groups ? list(status.groups.flatMap((group) => group.shares ?? [])) : when(want("shares", {}, 10_000), live, list));
}

function browse(page, path) {
  const { live, want, options: { after, explain } } = page;
  return when(want("entries", { path, after, limit: perPage }, 5000), live, (listing) => {
    if (listing.type === "file") return explanation(want("explain", { path }, 5000), live);
    if (listing.type !== "folder") return card("entries", "Not a file", null, empty(`A ${listing.type === "symlink" ? "symlink" : "device, socket or FIFO"} has no copies.`));
    // To explain a folder is to read the record of every file below it, so that is done once, and on request.
    const ask = h("a", { id: "explain", class: "button", href: changed({ explain: explain ? "" : "yes" }) }, explain ? "Hide the explanation" : "Where and why");
    return [
      explain ? explanation(want("explain", { path }), live) : h("span", { hidden: true }),
      card("entries", "Entries, oldest first", ask, entries(listing), (after || listing.next) && pager(listing.next, after)),
    ];
  });
}

function entryLink({ path, type }) {
  const raw = fromAPI(path);
  return h("a", { href: to("files", { path: raw }), class: type }, name(baseName(raw)), type === "folder" && "/");
}

function copies({ copies = [], copy_count: all = 0 }) {
  return [
    copies.map((copy) => h("span", { class: `chip ${copy.state}` }, copy.volume, copy.state !== "current" && ` (${copy.state})`)),
    all > copies.length && h("span", { class: "note" }, `and ${number(all - copies.length)} more`),
  ];
}

const entries = (listing) => (listing.entries.length === 0 ? empty("There is nothing here.") : table([
  ["Name", entryLink, "path"],
  ["Size", (e) => e.type === "file" && size(e.size), "number"],
  ["State", (e) => (e.type === "file" ? stateBadge(e.state) : h("span", { class: "note" }, e.type))],
  ["Copies", copies, "copies"],
  ["Modified", (e) => date(Date.parse(e.mtime)), "number note"],
], listing.entries));

// A cookie leads only forwards. The browser's Back button gives the page before.
const pager = (next, after) => h("div", { class: "pager" },
  step("First", Boolean(after) && changed({ after: "" })), step("Next", Boolean(next) && changed({ after: next })));
