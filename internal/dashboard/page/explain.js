// What `mds where` and `mds explain` say of a file, or of all below a folder.
import { h } from "./dom.js";
import { since } from "./feed.js";
import { clock, count, date, number, size, tierName } from "./format.js";
import { badge, card, empty, fileLink, paged, table, when } from "./parts.js";

const states = { safe: ["ok", "safe"], complete: ["warn", "at risk"], writing: ["busy", "writing"], lost: ["bad", "lost"] };
const copyLevels = { current: "ok", stale: "none", unreachable: "bad", damaged: "bad" };

export const stateBadge = (state) => badge(...states[state]);

export function explanation(feed, live) {
  const old = !feed.every && since(feed.answeredAt) > 30_000; // a folder is explained only once
  const content = feed.value || feed.error || feed.every ? when(feed, live, (x) => [where(x, feed), why(x)])
    : empty("Reading every file's record below this folder. Leave the page to stop.");
  return h("div", { id: "explanation", class: `halves ${old ? "old" : ""}` }, content);
}

function where(x, feed) {
  const folder = x.files !== undefined;
  const places = folder ? x.volumes.toSorted((a, b) => b.bytes - a.bytes) : x.copies.toSorted((a, b) => (a.state === "current") - (b.state === "current"));
  const columns = folder ? [["Files", (t) => number(t.files), "number"], ["Bytes", (t) => size(t.bytes), "number"]]
    : [["Copy", (copy) => badge(copyLevels[copy.state], copy.state)]];
  return card("where", "Where", folder && h("span", { class: "note" }, `as of ${clock(feed.answeredAt, true)}`),
    h("ul", { class: "counts" },
      h("li", {}, h("strong", {}, size(x.size)), folder && ` in ${count(x.files, "file")}`),
      x.files !== 0 && h("li", {}, stateBadge(x.state)),
      h("li", {}, x.aligned ? badge("ok", "objectives met") : badge("warn", "objectives not met"))),
    x.incomplete && h("p", {}, `Incomplete: ${x.incomplete}`),
    x.reason && h("p", {}, x.reason),
    places.length === 0 ? empty("There are no copies.")
      : paged([["Volume", (p) => p.volume], ["Tier", (p) => tierName(p.tier)], ...columns], places, { text: (p) => p.volume, perPage: 10 }));
}

function why(x) {
  const folder = x.files !== undefined;
  const met = (o) => {
    if (o.files === 0) return badge("none", "does not apply now");
    if (folder) return badge(o.met === o.files ? "ok" : "warn", `${number(o.met)} of ${number(o.files)}`);
    return o.met ? badge("ok", "met") : badge("warn", "not met");
  };
  const objectives = x.objectives ?? [];
  return card("why", "Why", null,
    objectives.length === 0 ? empty("No objective covers it, so nothing will copy or move it.") : table([
      ["Objective", (o) => o.name],
      ["Asks for", (o) => [(o.asks ?? []).map((ask) => h("div", {}, ask)), o.when && h("div", { class: "note" }, `when ${o.when}`)]],
      ["Met", met],
    ], objectives),
    tallies("In the way", x.obstacles ?? [], folder), tallies("Yet to be done", x.steps ?? [], folder),
    x.until && h("p", { class: "note" }, `Time alone next changes this on ${date(Date.parse(x.until))}.`));
}

function tallies(title, all, folder) {
  const few = 10;
  const item = (t) => h("li", {}, t.text, folder && h("span", { class: "note" }, ` · ${count(t.files, "file")}, ${size(t.bytes)}, such as `, fileLink(t.example)));
  return all.length > 0 && h("div", {}, h("h3", {}, title),
    h("ul", { class: "tallies" }, all.slice(0, few).map(item), all.length > few && h("li", { class: "note" }, `and ${number(all.length - few)} more`)));
}
