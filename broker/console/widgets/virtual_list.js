/** A list box of any length, of which only the rows in view exist. */
/** @import { Child } from "../core/types.js" */
import { h, oncePerFrame, onResize } from "../core/dom.js";

let listCount = 0;

export class VirtualList {
  count = 0;
  selected = -1;
  #id = `list-${++listCount}`;
  #rows = h("div", { class: "rows" });
  #redraw = oncePerFrame(() => this.#draw());
  /** @type {Map<number, { key: unknown, element: HTMLElement }>} */
  #drawn = new Map();

  /**
   * A row is drawn again when its `keyOf` changes, so a row under the pointer is not replaced in mid-click.
   * @param {{ label: string, rowHeight: number, signal: AbortSignal, keyOf: (index: number) => unknown,
   *           drawRow: (index: number) => Child, onSelect: (index: number) => void }} options -1 selects nothing
   */
  constructor(options) {
    this.options = options;
    this.element = h(
      "div",
      { class: "virtual", role: "listbox", tabindex: 0, "aria-label": options.label },
      this.#rows,
    );
    this.element.onscroll = this.#redraw;
    this.element.onkeydown = (event) => this.#move(event);
    onResize(this.element, options.signal, this.#redraw);
  }

  /** @param {number} count @param {number} selected */
  update(count, selected) {
    [this.count, this.selected] = [count, selected];
    this.#rows.style.height = `${count * this.options.rowHeight}px`;
    this.#redraw();
  }

  /** @param {number} index */
  reveal(index) {
    const { element, options } = this;
    const lowest = (index + 1) * options.rowHeight - element.clientHeight;
    element.scrollTop = Math.min(Math.max(element.scrollTop, lowest), index * options.rowHeight);
  }

  /** @param {KeyboardEvent} event */
  #move(event) {
    const page = Math.floor(this.element.clientHeight / this.options.rowHeight);
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[
      event.key
    ];
    if (event.key === "Escape") this.options.onSelect(-1);
    if (!step || !this.count) return;
    event.preventDefault();
    const from = this.selected < 0 && step < 0 ? this.count : this.selected;
    const index = Math.min(Math.max(from + step, 0), this.count - 1);
    this.selected = index;
    this.reveal(index);
    this.options.onSelect(index);
  }

  #draw() {
    const { element, options } = this;
    const first = Math.floor(element.scrollTop / options.rowHeight);
    const end = Math.min(Math.ceil((element.scrollTop + element.clientHeight) / options.rowHeight), this.count);
    for (const [index, row] of this.#drawn) {
      if (index >= first && index < end && row.key === options.keyOf(index)) continue;
      row.element.remove();
      this.#drawn.delete(index);
    }
    for (let index = end - 1; index >= first; index--) {
      const row = this.#drawn.get(index)?.element ?? this.#addRow(index);
      row.ariaSelected = String(index === this.selected);
      row.ariaSetSize = String(this.count);
    }
    element.setAttribute("aria-activedescendant", this.#drawn.get(this.selected)?.element.id ?? "");
  }

  /** @param {number} index */
  #addRow(index) {
    const { rowHeight, drawRow, keyOf, onSelect } = this.options;
    const element = h(
      "div",
      { role: "option", id: `${this.#id}-${index}`, "aria-posinset": index + 1 },
      drawRow(index),
    );
    element.style.cssText = `top: ${index * rowHeight}px; height: ${rowHeight}px`;
    element.onclick = () => onSelect(index === this.selected ? -1 : index);
    this.#rows.insertBefore(element, this.#drawn.get(index + 1)?.element ?? null);
    this.#drawn.set(index, { key: keyOf(index), element });
    return element;
  }
}
