// The first page: whether the data is safe, what to do if not, and the top of each other page.
import { h } from "./dom.js";
import { count, number, size, sum } from "./format.js";
import { age, concerns, isPaused, silentGroups } from "./health.js";
import { movesSummary } from "./moves.js";
import { badge, card, table } from "./parts.js";
import { to } from "./place.js";
import { trafficSummary } from "./traffic.js";
import { capacitySummary } from "./volumes.js";

const firstConcerns = 5;

export function overviewPage(page) {
  const { status } = page;
  const more = (name, text) => h("a", { href: to(name) }, text);
  return [
    h("h1", { class: "unseen" }, "Overview"),
    tiles(page),
    attention(concerns(status)),
    h("div", { id: "halves", class: "halves" },
      card("capacity", "Capacity", more("volumes", `All ${count(status.volumes.length, "volume")}`), capacitySummary(status.volumes)),
      card("moves", "Moves", more("moves", "All moves"), movesSummary(page))),
    card("traffic", "Traffic, last 10 minutes", more("traffic", "By host"), trafficSummary(page)),
    status.groups ? groups(status.groups) : h("span", {}),
    h("footer", {}, `Terrace ${status.version} · ${count(status.clients, "client")} · `,
      status.last_backup ? `metadata backed up to ${status.last_backup.to} ${age(status.last_backup.taken)} ago` : "no backup of the metadata"),
  ];
}

function tiles({ status, live }) {
  const { backlog, volumes, hosts } = status;
  const partial = silentGroups(status).length > 0;
  const unreachable = volumes.some((v) => v.state !== "up" && v.copies > 0);
  // Zero is good news only if it is current, and covers everything.
  const level = (trouble, sure = true) => (!live ? "none" : trouble || (sure && !partial ? "ok" : "none"));
  const atLeast = partial ? "≥ " : "";
  const inUse = volumes.filter((v) => v.state !== "lost" || v.copies > 0);
  const up = sum(inUse, (v) => v.state === "up");
  return h("div", { class: "tiles" },
    tile("at-risk", "Bytes at risk", level(status.bytes_at_risk > 0 && "warn", !unreachable), atLeast + size(status.bytes_at_risk),
      riskNote(status, unreachable)),
    tile("overdue", "Overdue objectives", level(backlog.overdue > 0 && "bad"), atLeast + count(backlog.overdue, "file"),
      backlog.most_overdue ? `the worst by ${age(backlog.most_overdue.since)}` : "past a deadline"),
    tile("up", "Volumes up", level(up < inUse.length && (inUse.some((v) => v.state !== "up" && !isPaused(v)) ? "bad" : "warn")),
      `${number(up)} of ${number(inUse.length)}`, `on ${count(hosts.length, "host")}`),
    tile("stored", "Stored", "", atLeast + size(status.bytes), `in ${count(status.files, "file or folder", "files and folders")}`));
}

function riskNote({ oldest_at_risk: oldest }, unreachable) {
  if (oldest) return `the oldest for ${age(oldest.since)}`;
  return unreachable ? "but some copies are out of reach" : "if any one NVMe host is lost";
}

const tile = (id, label, level, figure, note) =>
  h("section", { id, class: `card tile ${level}` }, h("h2", {}, label), h("p", { class: "figure" }, figure), h("p", { class: "note" }, note));

function attention(all) {
  const list = (some) => h("ul", { class: "concerns" }, some.map(({ level, title, detail, advice, link }) =>
    h("li", {}, h("div", {}, badge(level, link ? h("a", { href: link }, title) : title)),
      h("div", {}, detail && h("p", {}, detail), advice && h("p", { class: "note" }, advice)))));
  const rest = all.slice(firstConcerns);
  return h("section", { id: "attention", class: "card", hidden: all.length === 0 },
    h("div", { class: "card-head" }, h("h2", {}, "Needs attention")), list(all.slice(0, firstConcerns)),
    rest.length > 0 && h("details", {}, h("summary", {}, `${number(rest.length)} more`), list(rest)));
}

const groups = (all) => card("groups", "Servers", null, table([
  ["Group", (g) => g.name],
  ["State", (g) => (g.error ? badge("bad", "not answering") : badge("ok", "serving"))],
  ["Served by", (g) => g.owner],
  ["Standbys", (g) => (g.error ? "" : g.standbys?.join(", ") || "none")],
  ["Shares", (g) => g.shares?.join(", ")],
], all));
