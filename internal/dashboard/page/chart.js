// Bytes per second over time, as columns that are stacked by the way that the bytes took.
import { h } from "./dom.js";
import { clock, size, sum } from "./format.js";

export const ways = [["local", "local"], ["remote", "remote"], ["mds", "through the mds"]];

export const total = (bytes) => sum(ways, ([way]) => bytes[way]);

export const legend = () => h("span", { class: "legend" }, ways.map(([way, label]) => h("span", { class: way }, label)));

export const startOf = (traffic, i) => Date.parse(traffic.start) + i * traffic.step_seconds * 1000;

// ceiling is a round rate, whose half is round too, that is at least the given one.
function ceiling(rate) {
  const unit = 1024 ** Math.max(Math.floor(Math.log2(rate) / 10), 0);
  return unit * [1, 2, 4, 6, 10, 20, 40, 60, 100, 200, 400, 600, 800, 1024].find((n) => n * unit >= rate);
}

// chart draws one direction, "read" or "written".
export function chart(traffic, direction, title) {
  const steps = traffic.steps.map((step) => step[direction]);
  const peak = Math.max(...steps.map(total)) / traffic.step_seconds;
  const top = ceiling(Math.max(peak, 1024));
  const all = size(sum(steps, total));
  const uncounted = Math.min((Date.parse(traffic.since) - startOf(traffic, 0)) / 1000 / traffic.step_seconds, steps.length);
  const ticks = [0, 0.5, 1].map((part) => (part < 1 ? clock(startOf(traffic, part * steps.length)) : "now"));
  return h("figure", { id: `chart-${direction}`, class: "chart" },
    h("figcaption", {}, h("strong", {}, title), ` ${all}`),
    h("div", { class: "rates", "aria-hidden": "true" }, [top, top / 2].map((rate) => h("span", {}, `${size(rate)}/s`)), h("span", {}, "0")),
    h("div", { class: "plot" },
      h("svg", { viewBox: `0 0 ${steps.length} 100`, preserveAspectRatio: "none", role: "img", "aria-label": `${title}: ${all}, at up to ${size(peak)}/s` },
        h("rect", { class: "uncounted", width: Math.max(uncounted, 0), height: 100 }),
        [0, 50, 100].map((y) => h("line", { x2: steps.length, y1: y, y2: y })),
        steps.map((bytes, i) => total(bytes) > 0 && column(traffic, bytes, i, top))),
      uncounted > steps.length / 2 && h("span", { class: "note" }, `The mds started at ${clock(Date.parse(traffic.since))}`)),
    h("div", { class: "times", "aria-hidden": "true" }, ticks.map((tick) => h("span", {}, tick))));
}

function column(traffic, bytes, i, top) {
  const rate = (way) => bytes[way] / traffic.step_seconds;
  let y = 100;
  return h("g", {},
    h("title", {}, `${clock(startOf(traffic, i), true)}: ${ways.map(([way, label]) => `${size(rate(way))}/s ${label}`).join(", ")}`),
    ways.map(([way]) => {
      const height = (100 * rate(way)) / top;
      y -= height;
      return height > 0 && h("rect", { class: way, x: i + 0.1, width: 0.8, y: y.toFixed(2), height: height.toFixed(2) });
    }));
}
