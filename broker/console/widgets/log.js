/** The end of a sandbox's output, as it comes. */
import { fill, h, keepingEnd } from "../core/dom.js";
import { t } from "../core/text.js";
import { card } from "./parts.js";

const CHARACTERS_MAX = 500_000;
/** Text is kept in blocks of about this length, since a block is laid out again whenever it grows. */
const BLOCK_LENGTH = 4096;
const [REST_FACTOR, REST_MIN_MS] = [8, 30];
// eslint-disable-next-line no-control-regex -- colours and cursor movements mean nothing in a log
const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))/g;

export class Log {
  #text = h("pre", {
    class: "log",
    role: "log",
    tabindex: 0,
    "aria-label": t("Logs"),
    "data-empty": t("No output yet."),
  });
  #state = h("span", { class: "muted" });
  #block = new Text();
  #unshown = "";
  #shownLength = 0;
  #isDue = false;
  #restMs = 0;
  element = card(t("Logs"), this.#state, this.#text);

  /** @param {string} state */
  set state(state) {
    fill(this.#state, state);
  }

  /** @param {string} text */
  write(text) {
    this.#unshown = (this.#unshown + text).slice(-CHARACTERS_MAX);
    if (!this.#isDue) setTimeout(() => this.#show(), this.#restMs);
    this.#isDue = true;
  }

  clear() {
    [this.#unshown, this.#shownLength, this.#block] = ["", 0, new Text()];
    fill(this.#text);
  }

  /** It rests in proportion to its work, so most of a long backlog is passed over and never laid out. */
  #show() {
    const startedMs = performance.now();
    keepingEnd(this.#text, () => this.#flush());
    [this.#isDue, this.#restMs] = [false, Math.max(REST_FACTOR * (performance.now() - startedMs), REST_MIN_MS)];
  }

  #flush() {
    const text = this.#unshown.replace(ESCAPES, "");
    this.#unshown = "";
    for (const line of text.match(/[^\n]*\n|[^\n]+/g) ?? []) this.#append(line);
    for (this.#shownLength += text.length; this.#shownLength > CHARACTERS_MAX; this.#text.firstChild?.remove()) {
      this.#shownLength -= this.#text.firstChild?.textContent?.length ?? 0;
    }
  }

  /** @param {string} line */
  #append(line) {
    if (!this.#block.parentNode) this.#text.append(h("div", {}, this.#block));
    this.#block.appendData(line);
    if (this.#block.length > (line.endsWith("\n") ? BLOCK_LENGTH : CHARACTERS_MAX / 4)) this.#block = new Text();
  }
}
