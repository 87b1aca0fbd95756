// Capacity, by tier and by volume.
import { h } from "./dom.js";
import { count, date, number, percent, size, sum, tierName } from "./format.js";
import { age, fullness, isFull, isPaused } from "./health.js";
import { badge, bar, card, empty, paged, search, table } from "./parts.js";
import { to } from "./place.js";

// stateOf ranks a volume: the lower, the sooner it is listed.
function stateOf(v) {
  if (v.state === "lost") return v.copies > 0 ? [0, "bad", "lost"] : [6, "none", "lost"];
  if (v.state === "down") return isPaused(v) ? [3, "warn", "down, paused"] : [1, "bad", "down"];
  if (isFull(v)) return [2, "warn", "nearly full"];
  if (v.draining || isPaused(v)) return [4, "busy", v.draining ? "draining" : "paused"];
  return [5, "ok", "up"];
}

const worstFirst = (volumes) => volumes.map((v) => [stateOf(v)[0], v])
  .sort(([rankA, a], [rankB, b]) => rankA - rankB || fullness(b) - fullness(a) || (a.name < b.name ? -1 : 1)).map(([, v]) => v);

// space adds volumes up. One that is not up has no room that could be used, and one with no limit has no total.
function space(volumes) {
  const up = volumes.filter((v) => v.state === "up");
  const limited = up.filter((v) => v.total_bytes > 0);
  const total = sum(limited, (v) => v.total_bytes);
  const used = total - sum(limited, (v) => v.free_bytes);
  const ours = Math.min(sum(limited, (v) => v.bytes), used);
  return { total, used, ours, unlimited: limited.length < up.length };
}

function fill(volumes) {
  const { total, used, ours } = space(volumes);
  return total > 0 && bar([used / total >= 0.95 ? "full" : "ours", ours / total], ["other", (used - ours) / total]);
}

function room(volumes) {
  const { total, used, unlimited } = space(volumes);
  if (total === 0) return unlimited ? "no limit" : "unknown";
  return `${size(total - used)} free of ${size(total)}${unlimited ? ", and more with no limit" : ""}`;
}

function tiers(volumes) {
  return h("div", { class: "tiers" }, ["nvme", "nas", "s3"].map((tier) => {
    const members = volumes.filter((v) => v.tier === tier);
    const out = ["down", "lost"].map((state) => [sum(members, (v) => v.state === state), state]).filter(([n]) => n > 0);
    return members.length > 0 && h("div", { id: `tier-${tier}` },
      h("div", { class: "spread" },
        h("span", {}, h("a", { href: to("volumes", { q: tier }) }, h("strong", {}, tierName(tier))),
          ` ${size(sum(members, (v) => v.bytes))} on ${count(members.length, "volume")}`, out.map(([n, state]) => `, ${number(n)} ${state}`)),
        h("span", { class: "note" }, room(members))),
      fill(members));
  }));
}

const legend = () => h("span", { class: "legend" }, h("span", { class: "ours" }, "Terrace's copies"), h("span", { class: "other" }, "other data, or to be deleted"));

const stateBadge = (v) => badge(...stateOf(v).slice(1));

const usedBar = (v) => (space([v]).total > 0 ? h("span", { class: "gauge" }, fill([v]), h("span", { class: "amount" }, percent(fullness(v)))) : h("span", { class: "note" }, room([v])));

export function capacitySummary(volumes) {
  const few = 4;
  const shown = worstFirst(volumes).slice(0, few);
  const which = shown.every((v) => stateOf(v)[1] === "ok") ? "Fullest volumes" : "Worst volumes";
  return [tiers(volumes), legend(), table([
    [volumes.length > few ? which : "Volume", (v) => v.name],
    ["State", stateBadge],
    ["Used", usedBar, "wide"],
    ["Stored", (v) => size(v.bytes), "number"],
  ], shown)];
}

function remarks(v) {
  return [
    v.state !== "up" && v.since && `for ${age(v.since)}`, v.error, isPaused(v) && `paused until ${date(Date.parse(v.paused_until))}`,
    v.draining && "draining", v.adopted && "adopted", v.garbage_bytes > 0 && `${size(v.garbage_bytes)} to be deleted`,
  ].filter(Boolean).join("; ");
}

export function volumesPage({ status: { volumes } }) {
  return [
    h("h1", { class: "unseen" }, "Volumes"),
    card("tiers", "Capacity by tier", legend(), tiers(volumes)),
    card("volumes", "Volumes, worst first", search("Name, tier or state"), volumes.length === 0 ? empty("There are no volumes.") : paged([
      ["Volume", (v) => v.name],
      ["Host", (v) => v.host],
      ["Tier", (v) => tierName(v.tier)],
      ["State", stateBadge],
      ["Used", usedBar, "wide"],
      ["Free", (v) => space([v]).total > 0 && size(v.free_bytes), "number"],
      ["Stored", (v) => size(v.bytes), "number"],
      ["Copies", (v) => number(v.copies), "number"],
      ["Remarks", remarks, "note"],
    ], worstFirst(volumes), { text: (v) => `${v.name} ${v.host} ${v.tier} ${stateOf(v)[2]} ${v.draining ? "draining" : ""} ${isPaused(v) ? "paused" : ""}` })),
  ];
}
