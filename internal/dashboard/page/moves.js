// The copies that are being made, and who makes them.
import { h } from "./dom.js";
import { number, percent, size, some } from "./format.js";
import { age } from "./health.js";
import { bar, card, empty, fileLink, paged, search, table, when } from "./parts.js";

// A large cluster has hundreds of thousands of jobs in its queues.
const mostJobs = 500;
const fewJobs = 7;

const wantJobs = (want, limit) => want("jobs", { limit }, 2000);

function progress(job) {
  const done = job.bytes_total > 0 ? job.bytes_done / job.bytes_total : 0;
  return job.state === "running" ? h("span", { class: "gauge" }, bar(["ours", done]), h("span", { class: "amount" }, percent(done))) : h("span", { class: "note" }, job.state);
}

const file = ["File", (job) => fileLink(job.path), "path"];
const route = ["Route", (job) => `${job.from} → ${job.to}`, "tight"];
const bytes = ["Size", (job) => size(job.bytes_total), "number"];
const done = ["Progress", progress, "wide"];

// The first line counts copies, and the second files, each of which may need several.
function counts({ backlog, movers }) {
  const line = (...figures) => h("ul", { class: "counts" }, figures.map(([n, one, many = one]) => h("li", {}, h("strong", {}, number(n)), ` ${n === 1 ? one : many}`)));
  return h("div", {},
    line([backlog.running_jobs, "running"], [backlog.queued_jobs, "queued"], [movers.length, "mover", "movers"]),
    backlog.files + backlog.blocked + backlog.scheduled > 0 && line(
      [backlog.files, "file in the backlog", "files in the backlog"], [backlog.blocked, "blocked"], [backlog.scheduled, "scheduled for later"]));
}

const nothing = () => empty("Nothing is being moved.");

export const movesSummary = ({ status, live, want }) => [
  counts(status),
  when(wantJobs(want, fewJobs), live, (jobs) => (jobs.length ? table([file, route, bytes, done], jobs.slice(0, fewJobs)) : nothing())),
];

export function movesPage({ status, live, want }) {
  const list = (jobs) => [
    paged([file, route, ["Mover", (job) => job.mover], bytes, done], jobs, {
      text: (job) => `${job.path} ${job.from} ${job.to} ${job.mover ?? ""} ${job.state}`,
    }),
    jobs.length >= mostJobs && h("p", { class: "note" }, `Only the first ${number(jobs.length)} are listed and searched. For another, open its file.`),
  ];
  const movers = () => paged([
    ["Mover", (m) => m.name],
    ["Host", (m) => m.host],
    ["Local volumes", (m) => some(m.local_volumes)],
    ["Running", (m) => number(m.running), "number"],
    ["Last heard", (m) => `${age(m.last_seen)} ago`, "number"],
  ], status.movers.toSorted((a, b) => b.running - a.running), { text: (m) => `${m.name} ${m.host} ${m.local_volumes.join(" ")}`, key: "movers", perPage: 10 });
  return [
    h("h1", { class: "unseen" }, "Moves"),
    card("moves", "Moves", search("Path, volume or mover"), counts(status), when(wantJobs(want, mostJobs), live, (jobs) => (jobs.length ? list(jobs) : nothing()))),
    card("movers", "Movers, busiest first", null, status.movers.length ? movers() : empty("No mover is running.")),
  ];
}
