/** Buttons, fields and forms. A failure of what they start is always shown. */
/** @import { Child } from "../core/types.js" */
/** @import { IconName } from "./icons.js" */
import { fill, h } from "../core/dom.js";
import { messageOf } from "../core/failure.js";
import { refresh } from "../core/loops.js";
import { icon } from "./icons.js";

const TOAST_MS = 6000;

let fieldCount = 0;

/** @param {string} text @param {"good" | "warn" | "bad"} tone */
export function toast(text, tone = "good") {
  const note = h("div", { class: `toast ${tone}` }, text);
  document.querySelector(".toasts")?.append(note);
  setTimeout(() => note.remove(), TOAST_MS);
}

/**
 * Runs one action at a time for a control. It is marked and not disabled, since that would drop the focus.
 * @param {HTMLElement} control @param {() => unknown} action @param {(message: string) => void} report
 */
async function runFor(control, action, report) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    report(messageOf(error));
  }
  control.ariaBusy = null;
}

/**
 * @param {string} label @param {() => unknown} action
 * @param {{ kind?: "primary" | "danger" | "plain", symbol?: IconName }} look
 */
export function button(label, action, { kind, symbol } = {}) {
  const element = h("button", { type: "button", class: `button ${kind ?? ""}` }, symbol && icon(symbol), label);
  element.onclick = () => runFor(element, action, (message) => toast(message, "bad"));
  return element;
}

/** @param {IconName} symbol @param {string} label @param {() => unknown} action */
export function iconButton(symbol, label, action) {
  const element = button("", action, { kind: "plain", symbol });
  element.ariaLabel = element.title = label;
  return element;
}

/** @param {string} label */
export function submitButton(label) {
  return h("button", { class: "button primary" }, label);
}

/** @param {string} label @param {HTMLElement} control @param {Child} [hint] */
export function field(label, control, hint) {
  control.id = `field-${++fieldCount}`;
  const note = hint && h("small", { id: `${control.id}-hint` }, hint);
  if (note) control.setAttribute("aria-describedby", note.id);
  return h("div", { class: "field" }, h("label", { for: control.id }, label), control, note);
}

/** @param {Child} label @param {HTMLInputElement} box */
export function choice(label, box) {
  return h("label", { class: "choice" }, box, label);
}

/** @param {string} label @param {[value: string, text: string][]} options @param {string} [chosen] */
export function select(label, options, chosen) {
  const items = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("select", { "aria-label": label }, items);
}

/** @param {string} label */
export function searchBox(label) {
  return h("input", { type: "search", placeholder: label, "aria-label": label });
}

/** Ctrl+Enter submits it from a text area. @param {() => Promise<unknown>} submit @param {...Child} content */
export function form(submit, ...content) {
  const problem = h("p", { class: "notice bad", role: "alert" });
  const element = h("form", {}, content.slice(0, -1), problem, content.at(-1));
  element.onsubmit = (event) => {
    event.preventDefault();
    fill(problem);
    runFor(
      element,
      () => submit().then(refresh),
      (message) => fill(problem, message),
    );
  };
  element.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) element.requestSubmit();
  };
  return element;
}
