// Spells numbers as the commands do.

const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

export function size(bytes) {
  let n = Math.max(bytes, 0);
  let unit = 0;
  for (; n >= 1023.5 && unit < units.length - 1; unit++) n /= 1024;
  return `${unit > 0 && n < 9.95 ? n.toFixed(1) : Math.round(n)} ${units[unit]}`;
}

export const number = (n) => n.toLocaleString("en-US");

export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;

export const percent = (part) => `${Math.floor(part * 100)}%`;

export function duration(ms) {
  const seconds = Math.max(Math.round(ms / 1000), 0);
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 2 * 3600) return `${Math.round(seconds / 60)} min`;
  return seconds < 2 * 86400 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

const two = (n) => String(n).padStart(2, "0");

export function clock(ms, withSeconds = false) {
  const t = new Date(ms);
  return [t.getHours(), t.getMinutes(), ...(withSeconds ? [t.getSeconds()] : [])].map(two).join(":");
}

export function date(ms) {
  const t = new Date(ms);
  return isNaN(t) ? "out of range" : `${t.getFullYear()}-${two(t.getMonth() + 1)}-${two(t.getDate())} ${clock(ms)}`;
}

// some names the first few of a list.
export function some(names, few = 3) {
  const shown = names.slice(0, few).join(", ");
  return names.length > few ? `${shown} and ${number(names.length - few)} more` : shown;
}

export const tierName = (tier) => ({ nvme: "NVMe", nas: "NAS", s3: "S3" })[tier] ?? "No tier";

export const sum = (list, of) => list.reduce((total, item) => total + of(item), 0);
