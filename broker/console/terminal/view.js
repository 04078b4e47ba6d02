/** An emulator on the page: rows of text that can be selected, and a hidden field that takes the keys. */
/** @import { Cell } from "./screen.js" */
/** @import { Style } from "./style.js" */
import { fill, h, keepingEnd, oncePerFrame } from "../core/dom.js";
import { t } from "../core/text.js";
import { Emulator, MODE } from "./emulator.js";
import { pasted, sequenceFor } from "./keys.js";
import { SCROLLBACK_MAX } from "./screen.js";

const FLAGS = /** @type {const} */ (["bold", "dim", "italic", "underline", "hidden", "struck"]);

/** @param {string} text @param {Style} style @param {string} kind */
function run(text, style, kind) {
  const element = h("span", { class: [kind, ...FLAGS.filter((flag) => style[flag])].join(" ") }, text);
  const { colour, background, inverse } = style;
  element.style.color = (inverse ? (background ?? "var(--terminal)") : colour) ?? "";
  element.style.background = (inverse ? (colour ?? "var(--terminal-text)") : background) ?? "";
  return element;
}

/**
 * Neighbours that look alike share an element. A character beyond ASCII may come from another font, so it gets a box
 * of its own width.
 * @param {Cell[]} cells @param {number} cursor its column, or -1
 */
function rowContent(cells, cursor) {
  /** @type {{ text: string, style: Style, kind: string }[]} */
  const runs = [];
  for (const [x, { text, style }] of cells.entries()) {
    const isWide = cells[x + 1]?.text === "";
    const kind = (isWide ? "wide" : text > "~" ? "boxed" : "") + (x === cursor ? " cursor" : "");
    const last = runs.at(-1);
    if (!kind && last?.kind === "" && last.style === style) last.text += text;
    else if (text) runs.push({ text, style, kind });
  }
  return runs.map(({ text, style, kind }) => run(text, style, kind));
}

export class TerminalView {
  /** @type {(text: string) => void} */
  onInput = () => {};
  #emulator = new Emulator(80, 24, (text) => this.onInput(text));
  #past = h("div");
  #rows = h("div", { class: "screen" });
  #ruler = h("span", { class: "ruler", "aria-hidden": "true" }, "M".repeat(10));
  /** @type {{ cells: Cell[], cursor: number }[]} */
  #drawn = [];
  #redraw = oncePerFrame(() => keepingEnd(this.element, () => this.#draw()));
  field = h("textarea", {
    "aria-label": t("Terminal"),
    autocapitalize: "off",
    autocomplete: "off",
    spellcheck: "false",
  });
  element = h(
    "div",
    { class: "terminal", tabindex: -1 },
    this.#past,
    h("div", {}, this.#rows, this.#ruler, this.field),
  );

  constructor() {
    const { field } = this;
    const takeText = () => this.#type(field.value);
    field.onkeydown = (event) => {
      const sequence = sequenceFor(event, this.#emulator.modes.has(MODE.applicationKeys));
      if (!sequence) return;
      event.preventDefault();
      this.#type(sequence);
    };
    field.oninput = (event) => event instanceof InputEvent && !event.isComposing && takeText();
    field.addEventListener("compositionend", takeText);
    field.onpaste = (event) => {
      event.preventDefault();
      this.#type(pasted(event.clipboardData?.getData("text") ?? "", this.#emulator.modes.has(MODE.bracketedPaste)));
    };
    this.element.onclick = () => getSelection()?.isCollapsed && field.focus({ preventScroll: true });
  }

  /** Makes the screen as large as its place, and gives its size. */
  fit() {
    const { width, height } = this.#ruler.getBoundingClientRect();
    const columns = Math.max(Math.floor((10 * this.#rows.clientWidth) / width) || 80, 2);
    const rows = Math.max(Math.floor(this.element.clientHeight / height) || 24, 2);
    const { screen } = this.#emulator;
    if (columns !== screen.columns || rows !== screen.lines.length) this.#emulator.resize(columns, rows);
    this.#redraw();
    return { columns, rows };
  }

  /** @param {string} text */
  write(text) {
    this.#emulator.write(text);
    this.#redraw();
  }

  /** @param {string} text */
  #type(text) {
    this.field.value = "";
    this.element.scrollTop = this.element.scrollHeight;
    this.onInput(text);
  }

  #draw() {
    const { main, screen, modes } = this.#emulator;
    for (const cells of main.scrolledOff.splice(0).slice(-SCROLLBACK_MAX))
      this.#past.append(h("div", {}, rowContent(cells, -1)));
    for (let excess = this.#past.childElementCount - SCROLLBACK_MAX; excess > 0; excess--)
      this.#past.firstChild?.remove();
    if (this.#drawn.length !== screen.lines.length) {
      fill(
        this.#rows,
        screen.lines.map(() => h("div")),
      );
      this.#drawn = [];
    }
    screen.lines.forEach((cells, y) =>
      this.#drawRow(y, cells, y === screen.y && modes.has(MODE.cursor) ? screen.x : -1),
    );
    // An input method opens its window at the field.
    this.field.style.cssText = `left: ${screen.x}ch; top: ${screen.y}lh`;
  }

  /** @param {number} y @param {Cell[]} cells @param {number} cursor */
  #drawRow(y, cells, cursor) {
    const old = this.#drawn[y];
    if (old?.cursor === cursor && old.cells.length === cells.length && cells.every((cell, x) => cell === old.cells[x]))
      return;
    this.#drawn[y] = { cells: [...cells], cursor };
    this.#rows.children[y].replaceChildren(...rowContent(cells, cursor));
  }
}
