// Judges the status: is the data safe, and if not, what is to be done?
import { serverNow } from "./api.js";
import { count, duration, size, some } from "./format.js";
import { fileLink, prose } from "./parts.js";
import { to } from "./place.js";

const nearlyFull = 0.95;

export const age = (time) => duration(serverNow() - Date.parse(time));

export const fullness = (volume) => (volume.total_bytes > 0 ? 1 - volume.free_bytes / volume.total_bytes : 0);

export const isPaused = (volume) => Date.parse(volume.paused_until) > serverNow();

// An adopted source takes no new data, so its room does not matter.
export const isFull = (volume) => volume.state === "up" && !volume.adopted && fullness(volume) >= nearlyFull;

export const silentGroups = (status) => (status.groups ?? []).filter((group) => group.error);

// verdict is the one line that every page shows.
export function verdict(status) {
  const all = concerns(status);
  const warnings = all.filter((concern) => concern.level === "warn").length;
  if (all[0]?.level === "bad") return all[0];
  if (status.bytes_at_risk > 0) return { level: "warn", title: `${size(status.bytes_at_risk)} at risk` };
  if (warnings > 0) return { level: "warn", title: `Nothing at risk, ${count(warnings, "warning")}` };
  return { level: "ok", title: "All data is safe" };
}

// concerns lists what needs attention, worst first. Each has a level and a title, and may have detail, advice and a link.
export function concerns(status) {
  const all = [...aboutGroups(status), ...aboutBacklog(status), ...aboutVolumes(status.volumes), ...aboutWarnings(status)].filter(Boolean);
  return ["bad", "warn", "busy"].flatMap((level) => all.filter((concern) => concern.level === level));
}

const aboutGroups = (status) => silentGroups(status).map((group) => ({
  level: "bad", title: `Group ${group.name} is not answering`,
  detail: `${group.error}. Every figure here leaves out its shares: ${some(group.shares ?? [], 8)}.`,
  advice: prose(`Start \`mds serve --group ${group.name}\`, or look at its log.`),
}));

function aboutVolumes(volumes) {
  const about = (level, state, q, matches, advice) => {
    const found = volumes.filter(matches);
    const one = found.length === 1;
    return found.length > 0 && {
      level, title: one ? `Volume ${found[0].name} is ${state}` : `${count(found.length, "volume")} are ${state}`,
      detail: one ? found[0].error : some(found.map((volume) => volume.name), 6),
      advice: prose(advice.replaceAll("NAME", one ? found[0].name : "NAME")), link: to("volumes", { q }),
    };
  };
  return [
    about("bad", "lost", "lost", (v) => v.state === "lost" && v.copies > 0,
      "Its files are being copied again where they can be. `mds recover PATH --list` shows those that cannot; then `mds volume replace NAME` or `mds volume remove NAME`."),
    about("bad", "down", "down", (v) => v.state === "down" && !isPaused(v),
      "Check the host and its export with `mds doctor`. If the data is gone for good, run `mds volume lost NAME`."),
    about("warn", "nearly full", "full", isFull, "Add room with `mds volume add`, or give older files an objective that lets them leave."),
    about("busy", "paused", "paused", (v) => v.state !== "lost" && isPaused(v), "`mds volume resume NAME` ends a pause early."),
    about("busy", "draining", "draining", (v) => v.state !== "lost" && v.draining, "`mds volume drain NAME` says what is left."),
  ];
}

function aboutBacklog({ backlog, bytes_at_risk: atRisk, oldest_at_risk: oldest, grace }) {
  const late = backlog.most_overdue;
  const idle = backlog.running_jobs + backlog.queued_jobs === 0;
  return [
    backlog.overdue > 0 && {
      level: "bad", title: `${count(backlog.overdue, "file is", "files are")} overdue`,
      detail: late && ["Most overdue: ", fileLink(late.path), `, by ${age(late.since)}.`],
      advice: "Open it to see what is in the way. If it only waits its turn, add movers or bandwidth.",
    },
    atRisk > 0 && {
      level: "warn", title: `${size(atRisk)} at risk`,
      detail: ["It would not survive the loss of a host. ", oldest && ["Longest at risk: ", fileLink(oldest.path), `, for ${age(oldest.since)}.`]],
      advice: idle ? prose("Nothing is being copied. Unless the file is still being written, it may lack an objective such as `durability: 6`.")
        : "Copies are being made. This is usual just after a job has written.",
    },
    backlog.blocked > 0 && {
      level: "warn", title: `${count(backlog.blocked, "file")} cannot meet the objectives`,
      advice: "Under Files, open a folder and choose “Where and why”. Usually a volume is down or full, or a quota is reached.", link: to("files"),
    },
    backlog.last_failure && { level: "warn", title: "A copy has failed", detail: backlog.last_failure, advice: "It will be tried again." },
    grace && { level: "busy", title: "The mds has just started", advice: "New opens wait while clients reclaim their state. This ends by itself." },
  ];
}

// Most of the mds's warnings say what to do themselves.
const remedies = [
  [/no mover is running/, "Start `mover --mds URL` on a host, or turn on the mover inside the mds."],
  [/has no backup yet|scheduled backup failed/, "`mds backup` makes one now."],
  [/objectives file is not in force/, "Correct the file, try it with `mds validate`, and send the mds a SIGHUP."],
  [/is not in the configuration/, "Put it back in terrace.yaml, or run `mds volume lost NAME`."],
];

const sentence = (text) => text.replace(/^[a-z]/, (first) => first.toUpperCase()).replace(/\w$/, "$&.");

const aboutWarnings = (status) => (status.warnings ?? []).map((warning) => {
  const remedy = remedies.find(([pattern]) => pattern.test(warning));
  return { level: "warn", title: "Warning", detail: prose(sentence(warning)), advice: remedy && prose(remedy[1]) };
});
