/** Builds elements. A string is always a text node, so nothing that an agent wrote is ever parsed as markup. */
/** @import { Child } from "./types.js" */

const FOCUSABLE = "a[href], button, input, select, textarea, summary, [tabindex]";

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | undefined>} attributes false and undefined are left out
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  append(element, children);
  return element;
}

/** @param {ParentNode} parent @param {Child} child */
export function append(parent, child) {
  if (Array.isArray(child)) child.forEach((each) => append(parent, each));
  else if (child instanceof Node) parent.append(child);
  else if (child || child === 0) parent.append(String(child));
}

/**
 * Replaces an element's content. The focus stays on the control that stands for the one that had it, so that a
 * refresh does not throw a keyboard user back to the top.
 * @param {HTMLElement} parent @param {...Child} children
 */
export function fill(parent, ...children) {
  const focused = document.activeElement;
  const place = focused && parent.contains(focused) ? controlsOf(parent).findIndex((each) => each === focused) : -1;
  parent.replaceChildren();
  append(parent, children);
  if (place < 0 || !focused) return;
  const controls = controlsOf(parent);
  const twins = controls.filter((control) => identityOf(control) === identityOf(focused));
  (twins.length === 1 ? twins[0] : (controls[place] ?? controls.at(-1)))?.focus({ preventScroll: true });
}

/** @param {HTMLElement} parent */
function controlsOf(parent) {
  return /** @type {HTMLElement[]} */ ([...parent.querySelectorAll(FOCUSABLE)]);
}

/** @param {Element} control */
function identityOf(control) {
  return control.getAttribute("href") ?? control.getAttribute("aria-label") ?? control.textContent;
}

/** A function that has `draw` run once in the next frame, however often it is called. @param {() => void} draw */
export function oncePerFrame(draw) {
  let isDue = false;
  return () => {
    if (isDue) return;
    isDue = true;
    requestAnimationFrame(() => {
      isDue = false;
      draw();
    });
  };
}

/** @param {Element} element @param {AbortSignal} signal @param {() => void} react */
export function onResize(element, signal, react) {
  const observer = new ResizeObserver(react);
  observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
}

/** Makes a change, and keeps the end in view if it was. @param {HTMLElement} scroller @param {() => void} change */
export function keepingEnd(scroller, change) {
  const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 24;
  change();
  if (wasAtEnd) scroller.scrollTop = scroller.scrollHeight;
}
