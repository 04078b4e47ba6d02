/** A JSON value in a table: its start, which opens to the whole. */
import { h } from "../core/dom.js";
import { abridged, spelled } from "../core/format.js";

/** @param {unknown} value */
export function valueCell(value) {
  if (value === undefined) return null;
  const start = abridged(value);
  if (start.length < 32) return h("code", {}, start);
  const element = h("details", {}, h("summary", {}, h("code", {}, start)));
  element.addEventListener("toggle", () => element.append(h("pre", {}, spelled(value))), { once: true });
  return element;
}
