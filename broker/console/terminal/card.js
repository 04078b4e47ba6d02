/** A terminal in a sandbox, for as long as the page is shown. */
/** @import { SandboxAddress } from "../core/types.js" */
import { fill, h, onResize } from "../core/dom.js";
import { messageOf } from "../core/failure.js";
import { t } from "../core/text.js";
import { button } from "../widgets/controls.js";
import { card, empty } from "../widgets/parts.js";
import { Shell } from "./shell.js";
import { TerminalView } from "./view.js";

/** @param {HTMLElement} place @param {SandboxAddress} sandbox @param {AbortSignal} signal @param {() => void} leave */
async function runShell(place, sandbox, signal, leave) {
  const view = new TerminalView();
  fill(place, view.element);
  const shell = new Shell(sandbox, view.fit(), signal);
  view.onInput = (text) => shell.type(text);
  // Tab belongs to the shell, so the keyboard needs another way out.
  view.field.addEventListener("keydown", (event) => {
    if (event.key !== "F6") return;
    event.preventDefault();
    leave();
  });
  onResize(view.element, signal, () => shell.resize(view.fit()));
  view.field.focus();
  return shell.run((text) => view.write(text));
}

/** The shell starts only when asked for, since it is an event of the sandbox. @param {SandboxAddress} sandbox @param {AbortSignal} signal */
export function terminalCard(sandbox, signal) {
  const place = h("div", {}, empty("terminal", t("A shell in this sandbox"), t("It ends when you leave this page.")));
  const state = h("span", { class: "muted", role: "status" });
  let running = new AbortController();
  const start = () => {
    running.abort();
    running = new AbortController();
    const ended = AbortSignal.any([signal, running.signal]);
    const report = (/** @type {string} */ text) => ended.aborted || fill(state, text);
    report(t("F6 leaves the terminal."));
    runShell(place, sandbox, ended, () => open.focus()).then(
      (ending) =>
        report(t("The shell ended with code {code}.", { code: ending?.exitCode ?? 128 + (ending?.signal ?? 0) })),
      (error) => report(messageOf(error)),
    );
  };
  const open = button(t("New shell"), start, { symbol: "terminal" });
  return card(t("Terminal"), [state, open], place);
}
