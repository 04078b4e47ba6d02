/** Modal forms. */
/** @import { Child } from "../core/types.js" */
import { h } from "../core/dom.js";
import { t } from "../core/text.js";
import { button, form, submitButton } from "./controls.js";

/**
 * It closes once `submit` has succeeded, and shows the cause otherwise.
 * @param {{ title: string, verb: string, isDangerous?: boolean, submit: () => Promise<unknown> }} purpose
 * @param {...Child} content
 */
export function openDialog({ title, verb, isDangerous, submit }, ...content) {
  const dialog = h("dialog", { "aria-label": title });
  const proceed = isDangerous ? h("button", { class: "button primary danger" }, verb) : submitButton(verb);
  const buttons = h(
    "div",
    { class: "row end" },
    button(t("Cancel"), () => dialog.close()),
    proceed,
  );
  dialog.append(form(() => submit().then(() => dialog.close()), h("h2", {}, title), content, buttons));
  dialog.onclose = () => dialog.remove();
  addEventListener("hashchange", () => dialog.close(), { once: true });
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {string} verb @param {string} consequence @param {() => Promise<unknown>} submit */
export function confirmThen(verb, consequence, submit) {
  openDialog({ title: verb, verb, isDangerous: true, submit }, h("p", {}, consequence));
}
