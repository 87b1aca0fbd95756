// What hosts read and write. A chart has all hosts together or one alone; the table compares them.
import { chart, legend, startOf, total, ways } from "./chart.js";
import { h } from "./dom.js";
import { clock, size } from "./format.js";
import { bar, card, empty, paged, search, table, when } from "./parts.js";
import { changed, to } from "./place.js";

const windows = new Map([["10m", "10 minutes"], ["1h", "Hour"], ["24h", "Day"]]);
const directions = [["read", "Read"], ["written", "Written"]];

// The first is the default. Bytes that are not local cross the network, and those through the mds are the slowest.
const orders = new Map([
  ["all", ["Busiest", (host) => total(host.read) + total(host.written)]],
  ["remote", ["Most remote", (host) => host.read.remote + host.written.remote]],
  ["mds", ["Most through the mds", (host) => host.read.mds + host.written.mds]],
]);

const wantTraffic = (want, window, host) => want("traffic", { window, host }, 5000);

const charts = (traffic) => h("div", { class: "halves" }, directions.map(([direction, title]) => chart(traffic, direction, title)));

const sixFigures = directions.flatMap(([direction, title]) => ways.map(([way]) => [
  [h("span", { class: "over" }, `${title} `), way === "mds" ? "via mds" : way],
  (row) => (row[direction][way] ? size(row[direction][way]) : h("span", { class: "note" }, "–")), "number",
]));

// shares is a column of bars that can be compared, since all have the scale of the busiest host.
function shares(hosts, direction, title, withSum) {
  const most = Math.max(1, ...hosts.map((host) => total(host[direction])));
  return [title, (host) => h("span", { class: "gauge" },
    bar(...ways.map(([way]) => [way, host[direction][way] / most])), withSum && h("span", { class: "amount" }, size(total(host[direction])))), "wide"];
}

const idle = () => empty("No host has reported a read or a write in this time.");

export function trafficSummary({ live, want }) {
  const few = 3;
  return when(wantTraffic(want, "10m"), live, (traffic) => [
    charts(traffic), legend(),
    traffic.hosts.length === 0 ? idle() : table([
      [traffic.hosts.length > few ? "Busiest hosts" : "Host", (host) => h("a", { href: to("traffic", { host: host.name }) }, host.name)],
      ...directions.map(([direction, title]) => shares(traffic.hosts, direction, title, true)),
    ], traffic.hosts.slice(0, few)),
  ]);
}

const choices = (label, key, all, current) => h("span", { class: "choices", role: "group", "aria-label": label }, all.map(([value, text]) =>
  h("a", { class: "button", href: changed({ [key]: value, page: 0 }), "aria-current": value === current && "true" }, text)));

function figures(traffic) {
  const rows = traffic.steps.map((step, i) => ({ ...step, at: startOf(traffic, i) })).filter((row) => total(row.read) + total(row.written) > 0);
  return h("details", {}, h("summary", {}, "As a table"), table([["From", (row) => clock(row.at, true)], ...sixFigures], rows.reverse()));
}

export function trafficPage({ live, options, want }) {
  const window = windows.has(options.window) ? options.window : "10m";
  const order = orders.has(options.order) ? options.order : "all";
  const weigh = orders.get(order)[1];
  const hostTable = ({ hosts }) => (hosts.length === 0 ? idle() : paged([
    ["Host", (host) => h("a", { href: changed({ host: host.name }), "aria-current": host.name === options.host && "true" }, host.name)],
    shares(hosts, "read", "Read"), ...sixFigures.slice(0, 3), shares(hosts, "written", "Written"), ...sixFigures.slice(3),
  ], hosts.toSorted((a, b) => weigh(b) - weigh(a)), { text: (host) => host.name, perPage: 15 }));
  return [
    h("h1", { class: "unseen" }, "Traffic"),
    card("traffic", options.host ? `Traffic of ${options.host}` : "Traffic of all hosts",
      h("span", { class: "tools" }, h("a", { href: changed({ host: "" }), hidden: !options.host }, "All hosts"), choices("Time", "window", [...windows], window)),
      h("div", { class: "charts" }, when(wantTraffic(want, window, options.host), live, (traffic) => [charts(traffic), legend(), figures(traffic)])),
      h("p", { class: "note" }, "Linux reports local and remote I/O once a minute for each file, and when it gives the layout back. ",
        "So the last minute may still grow, and a short read may show late. Movers' copies are not counted.")),
    card("hosts", "Hosts", h("span", { class: "tools" }, choices("Order", "order", [...orders].map(([key, [text]]) => [key, text]), order), search("Host")),
      when(wantTraffic(want, window), live, hostTable)),
  ];
}
