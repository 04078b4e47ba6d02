/** Times, sizes and JSON values as people read them. */
import { h } from "./dom.js";
import { t } from "./text.js";

/** These reorder the text around them, and so could make a command look like another. */
const DIRECTION_MARKS = /[\u202a-\u202e\u2066-\u2069]/g;
const LINE_LENGTH_MAX = 240;

/** @type {Map<string, Intl.DateTimeFormat>} */
const calendars = new Map();

/** @param {string | number | undefined} time */
export function moment(time) {
  const date = new Date(time ?? NaN);
  if (Number.isNaN(date.getTime())) return "–";
  const { lang } = document.documentElement;
  const calendar =
    calendars.get(lang) ??
    new Intl.DateTimeFormat(lang, {
      month: "short",
      day: "numeric",
      hour: "2-digit",
      minute: "2-digit",
      hourCycle: "h23",
    });
  calendars.set(lang, calendar);
  return h("time", { datetime: date.toISOString(), title: date.toLocaleString(lang) }, calendar.format(date));
}

/** @param {string} time */
export function clock(time) {
  return new Date(time).toTimeString().slice(0, 8);
}

/** Labels of an axis: with milliseconds if seconds would repeat, and empty where those do. @param {string[]} times */
export function ticks(times) {
  const isFine = new Set(times.map(clock)).size < times.length;
  const labels = times.map((time) => clock(time) + (isFine ? new Date(time).toISOString().slice(-5, -1) : ""));
  return labels.map((label, index) => (label === labels[index - 1] ? "" : label));
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.round(milliseconds / 1000);
  const minutes = Math.floor(seconds / 60);
  if (seconds < 60) return t("{seconds} s", { seconds });
  if (minutes < 60) return t("{minutes} min", { minutes });
  if (minutes % 60 === 0) return t("{hours} h", { hours: minutes / 60 });
  return t("{hours} h {minutes} min", { hours: Math.floor(minutes / 60), minutes: minutes % 60 });
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 3);
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${" KMG"[power]}iB` : `${bytes} B`;
}

/** @param {number | undefined} cost */
export function dollars(cost) {
  return cost === undefined ? "–" : `$${cost.toFixed(cost && cost < 0.01 ? 4 : 2)}`;
}

/** A string as it is, and anything else as JSON. @param {unknown} value @param {number} indent */
export function spelled(value, indent = 2) {
  const text = typeof value === "string" ? value : (JSON.stringify(value, null, indent) ?? "");
  return text.replace(DIRECTION_MARKS, (mark) => `\\u${mark.charCodeAt(0).toString(16)}`);
}

/** The start of a value, for a row of a list. @param {unknown} value */
export function abridged(value) {
  const text = spelled(value, 0);
  return text.slice(0, LINE_LENGTH_MAX).replace(/\s+/g, " ") + (text.length > LINE_LENGTH_MAX ? "…" : "");
}

/** @param {unknown} value @returns {Record<string, unknown>} */
export function membersOf(value) {
  return typeof value === "object" && value ? { ...value } : {};
}
