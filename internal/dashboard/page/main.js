// Draws the page that the address names, and says so when its figures are no longer live.
import { hasToken, setToken } from "./api.js";
import { h, show } from "./dom.js";
import { Feeds } from "./feed.js";
import { filesPage } from "./files.js";
import { clock, duration } from "./format.js";
import { verdict } from "./health.js";
import { movesPage } from "./moves.js";
import { overviewPage } from "./overview.js";
import { badge } from "./parts.js";
import { decode } from "./path.js";
import { here, to } from "./place.js";
import { signInForm, whyNoToken } from "./signin.js";
import { trafficPage } from "./traffic.js";
import { volumesPage } from "./volumes.js";

const pages = new Map([
  ["overview", { label: "Overview", draw: overviewPage }],
  ["volumes", { label: "Volumes", draw: volumesPage }],
  ["moves", { label: "Moves", draw: movesPage }],
  ["traffic", { label: "Traffic", draw: trafficPage }],
  ["files", { label: "Files", draw: filesPage }],
]);
const find = (selector) => document.querySelector(selector);
const main = find("main");
const feeds = new Feeds((refusal) => (refusal ? signOut(`The mds refused the token: ${refusal.message}`) : draw()));
let signInProblem = "";

function signIn(token) {
  signInProblem = whyNoToken(token);
  setToken(signInProblem ? "" : token);
  draw();
}

function signOut(why) {
  signInProblem = why;
  setToken("");
  draw();
}

function draw() {
  try {
    feeds.during((want) => (hasToken() ? drawPage(want) : drawSignIn()));
  } catch (error) { // what was drawn last must not stay, and pass for the truth
    drawFrame({ level: "bad", title: "The page has failed" }, "none", null);
    show(main, h("p", { class: "problem" }, `This page cannot show what the mds has sent (${error.message}). Reload it, or run `, h("code", {}, "mds status"), "."));
    throw error;
  }
}

function drawSignIn() {
  drawFrame({ level: "none", title: "Signed out" }, null, null);
  document.body.classList.remove("stale");
  show(main, signInForm(signInProblem, signIn));
  find("#token").focus();
}

function drawPage(want) {
  const { page, options } = here();
  const name = pages.has(page) ? page : "overview";
  const feed = want("status", {}, 2000);
  const { value: status, current: live, silent } = feed;
  // Until the first answer, the token may yet be refused, so nothing else is asked.
  const content = status && pages.get(name).draw({ status, live, options, want });
  const unknown = silent ? { level: "bad", title: "The mds is not answering" } : { level: "none", title: "Not up to date" };
  drawFrame(live ? verdict(status) : unknown, name, silent && outage(feed));
  document.body.classList.toggle("stale", !live);
  show(main, h("div", { id: `${name}-page`, class: "page" }, content));
}

function drawFrame(state, current, banner) {
  document.title = `${state.title} · Terrace`;
  show(find("#state"), badge(state.level, state.title));
  show(find("#outage"), banner);
  show(find("nav"), current && [...pages].map(([name, { label }]) => h("a", { href: to(name), "aria-current": name === current && "page" }, label)));
  find("#sign-out").hidden = !current;
}

function outage({ error, answeredAt }) {
  return h("div", { class: "outage" },
    h("strong", {}, `The mds is not answering${error ? `: ${error.message}` : ""}. `),
    answeredAt > 0 && `What is shown is from ${clock(answeredAt, true)}, ${duration(Date.now() - answeredAt)} ago, and may no longer be true. `,
    "This page keeps trying. Look at the mds's log, or run ", h("code", {}, "mds doctor"), " on its machine.");
}

// A fragment is never sent, so a link may carry a token there. It must not stay in the address.
function arrive() {
  if (!location.hash.startsWith("#token=")) return draw();
  const token = decode(location.hash.slice("#token=".length));
  history.replaceState(null, "", to("overview"));
  signOut("");
  signIn(token);
}

find("#sign-out").onclick = () => signOut("");
addEventListener("hashchange", () => {
  arrive();
  if (document.activeElement === document.body) main.focus(); // the link that led here is gone
});
document.addEventListener("visibilitychange", () => {
  feeds.ask(true);
  draw();
});
// The clock alone must be able to take the green away, since a server that hangs causes no event.
setInterval(() => hasToken() && draw(), 1000);
arrive();
