/** A part of a page that follows the broker, with its loading and failed states. */
/** @import { Child } from "../core/types.js" */
import { fill, h } from "../core/dom.js";
import { isPassing } from "../core/failure.js";
import { poll } from "../core/loops.js";
import { t } from "../core/text.js";
import { failed } from "./parts.js";

export const POLL_MS = 2000;

/** A value that was opened stays open. @param {HTMLElement} element @param {Child} content */
function redraw(element, content) {
  const opened = [...element.querySelectorAll("td details[open] > summary")].map((summary) => summary.textContent);
  fill(element, content);
  for (const each of element.querySelectorAll("details"))
    each.open ||= opened.includes(each.firstChild?.textContent ?? "");
}

/**
 * It is drawn again only when what is loaded has changed, and keeps what it shows while the broker is away.
 * @template Data
 * @param {AbortSignal} signal @param {() => Promise<Data>} load @param {(data: Data) => Child} draw
 * @param {number} intervalMs Infinity loads it once, and again after each change made in the console
 */
export function live(signal, load, draw, intervalMs = POLL_MS) {
  const element = h("div", { class: "live" }, h("div", { class: "empty loading" }, t("Loading…")));
  let shown = "";
  const update = async () => {
    const data = await load();
    const text = JSON.stringify([data]);
    if (text !== shown && !signal.aborted) redraw(element, draw(data));
    shown = text;
  };
  poll(signal, intervalMs, update, (error) => {
    if (shown && isPassing(error)) return;
    shown = "";
    fill(element, failed(error));
  });
  return element;
}
