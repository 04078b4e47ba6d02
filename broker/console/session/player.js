/** How much of the history is shown: all of it as it comes, or a part that can be replayed. */
/** @import { History } from "./history.js" */
import { fill, h } from "../core/dom.js";
import { t } from "../core/text.js";
import { button, iconButton, select } from "../widgets/controls.js";
import { icon } from "../widgets/icons.js";

/** A replay skips what is longer of any silence. */
const SILENCE_MAX_MS = 1000;

export class Player {
  /** @type {number | undefined} Unset while it follows the end. */
  #heldCount;
  /** @type {number | undefined} The frame that a replay is waiting for. */
  #frame;
  #toggle = iconButton("play", t("Replay"), () => (this.#frame ? this.holdAt(this.count) : this.#play()));
  #slider = h("input", { type: "range", min: 0, "aria-label": t("Position") });
  #speed = select(t("Speed"), [
    ["1", "1×"],
    ["10", "10×"],
    ["100", "100×"],
  ]);
  #label = h("span", { class: "muted position" });
  #follow = button(t("Latest"), () => this.holdAt(undefined));
  controls = [this.#toggle, this.#speed, this.#slider, this.#label, this.#follow];

  /** @param {History} history @param {() => void} onMove @param {AbortSignal} signal */
  constructor(history, onMove, signal) {
    this.history = history;
    this.onMove = onMove;
    this.#slider.oninput = () =>
      this.holdAt(this.#slider.value === this.#slider.max ? undefined : Number(this.#slider.value));
    signal.addEventListener("abort", () => this.#await(undefined));
  }

  get count() {
    return this.#heldCount ?? this.history.events.length;
  }

  /** @param {number | undefined} count */
  holdAt(count) {
    this.#heldCount = count === undefined ? count : Math.min(Math.max(count, 0), this.history.events.length);
    this.#await(undefined);
    this.onMove();
  }

  /** @param {number} dropped events that are gone from the start */
  shift(dropped) {
    if (this.#heldCount) this.#heldCount = Math.max(this.#heldCount - dropped, 0);
  }

  draw() {
    const total = this.history.events.length;
    [this.#slider.max, this.#slider.value] = [String(total), String(this.count)];
    this.#follow.ariaPressed = String(this.#heldCount === undefined);
    fill(this.#label, `${this.count.toLocaleString()} / ${total.toLocaleString()}`);
  }

  /** @param {FrameRequestCallback | undefined} next */
  #await(next) {
    if (Boolean(next) !== Boolean(this.#frame)) {
      fill(this.#toggle, icon(next ? "pause" : "play"));
      this.#toggle.ariaLabel = this.#toggle.title = next ? t("Pause") : t("Replay");
    }
    cancelAnimationFrame(this.#frame ?? 0);
    this.#frame = next && requestAnimationFrame(next);
  }

  #play() {
    let [lastMs, spareMs] = [performance.now(), 0];
    if (this.count === this.history.events.length) this.#heldCount = 0;
    const advance = () => {
      spareMs += (performance.now() - lastMs) * Number(this.#speed.value);
      lastMs = performance.now();
      for (; this.#silenceMs() <= spareMs; this.#heldCount = this.count + 1) spareMs -= this.#silenceMs();
      if (this.count === this.history.events.length) return this.holdAt(undefined);
      this.#await(advance);
      this.onMove();
    };
    advance();
  }

  /** Before the next event. */
  #silenceMs() {
    const [last, next] = [this.history.events[this.count - 1], this.history.events[this.count]];
    if (!next) return Infinity;
    return last ? Math.min(Math.max(Date.parse(next.timestamp) - Date.parse(last.timestamp), 1), SILENCE_MAX_MS) : 0;
  }
}
