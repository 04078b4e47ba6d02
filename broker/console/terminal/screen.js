/** A grid of cells with a cursor. Every row has `columns` cells, and the cursor is always on one. */
/** @import { Style } from "./style.js" */
import { PLAIN } from "./style.js";

export const SCROLLBACK_MAX = 2000;
const CELL_LENGTH_MAX = 16;
const COMBINING = /[\p{Mn}\p{Me}\p{Cf}]/u;
const WIDE =
  /[\u1100-\u115f\u2e80-\u303e\u3041-\ua4cf\uac00-\ud7a3\uf900-\ufaff\ufe30-\ufe6f\uff00-\uff60\uffe0-\uffe6\u{20000}-\u{3fffd}\p{Emoji_Presentation}]/u;

/** Never changed once made. The cell to the right of a wide one has no text. @typedef {{ text: string, style: Style }} Cell */

/** @type {Cell} */
export const BLANK = { text: " ", style: PLAIN };

/** @param {number} value @param {number} low @param {number} high */
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Screen {
  /** @type {Cell[][]} */
  lines = [];
  /** @type {Cell[][]} Rows that have left at the top, until the view takes them. */
  scrolledOff = [];
  x = 0;
  y = 0;
  /** The first and last rows that scroll. */
  top = 0;
  bottom = 0;
  columns = 0;
  style = PLAIN;
  wraps = true;
  inserts = false;
  /** The last column has been written, and the next character goes on a new line. */
  #isWrapDue = false;

  /** @param {number} columns @param {number} rows @param {boolean} hasScrollback */
  constructor(columns, rows, hasScrollback) {
    this.hasScrollback = hasScrollback;
    this.resize(columns, rows);
  }

  /** Lines are cut, not wrapped again. @param {number} columns @param {number} rows */
  resize(columns, rows) {
    const excess = Math.max(this.y + 1 - rows, 0);
    this.#keep(this.lines.splice(0, excess));
    const lineOf = (/** @type {Cell[]} */ old = []) => Array.from({ length: columns }, (_, x) => old[x] ?? BLANK);
    this.lines = Array.from({ length: rows }, (_, y) => lineOf(this.lines[y]));
    [this.columns, this.top, this.bottom] = [columns, 0, rows - 1];
    this.moveTo(this.x, this.y - excess);
  }

  /** @param {number} x @param {number} y */
  moveTo(x, y) {
    this.x = clamp(x, 0, this.columns - 1);
    this.y = clamp(y, 0, this.lines.length - 1);
    this.#isWrapDue = false;
  }

  /** It stops at a margin that it is within. @param {number} rows */
  moveDown(rows) {
    const [low, high] = [this.y >= this.top ? this.top : 0, this.y <= this.bottom ? this.bottom : Infinity];
    this.moveTo(this.x, clamp(this.y + rows, low, high));
  }

  /** @param {string} text one code point */
  print(text) {
    if (text >= "\u0300" && COMBINING.test(text)) return this.#combine(text);
    const width = text >= "\u1100" && WIDE.test(text) ? 2 : 1;
    if (this.wraps && (this.#isWrapDue || this.x + width > this.columns)) {
      this.x = 0;
      this.feed(1);
    }
    if (this.inserts) this.shiftCells(width);
    const [line, x] = [this.lines[this.y], Math.min(this.x, this.columns - width)];
    if (!line[x].text && x > 0) line[x - 1] = BLANK;
    if (line[x + width]?.text === "") line[x + width] = BLANK;
    line[x] = { text, style: this.style };
    if (width === 2) line[x + 1] = { text: "", style: this.style };
    this.x = Math.min(x + width, this.columns - 1);
    this.#isWrapDue = x + width === this.columns;
  }

  /** One row down or up, scrolling at the margin. @param {1 | -1} direction */
  feed(direction) {
    const isAtMargin = this.y === (direction > 0 ? this.bottom : this.top);
    if (isAtMargin && direction > 0 && this.top === 0) this.#keep([this.lines[0]]);
    if (isAtMargin) this.scroll(direction, this.top);
    this.moveTo(this.x, isAtMargin ? this.y : this.y + direction);
  }

  /** Moves the rows from `first` to the bottom margin up, or with a negative count down. @param {number} count @param {number} first */
  scroll(count, first) {
    if (first < this.top || first > this.bottom) return;
    const length = Math.min(Math.abs(count), this.bottom + 1 - first);
    const [upper, lower] = [first, this.bottom + 1 - length];
    this.lines.splice(count > 0 ? upper : lower, length);
    this.lines.splice(count > 0 ? lower : upper, 0, ...Array.from({ length }, () => this.#blanks(this.columns)));
  }

  /** Moves the rest of the row right, or with a negative count left. @param {number} count */
  shiftCells(count) {
    const line = this.lines[this.y];
    const blanks = this.#blanks(Math.min(Math.abs(count), this.columns - this.x));
    const [left, right] = [this.x, this.columns - blanks.length];
    line.splice(count > 0 ? right : left, blanks.length);
    line.splice(count > 0 ? left : right, 0, ...blanks);
  }

  /** @param {number} start @param {number} end columns of the cursor's row */
  eraseCells(start, end) {
    this.lines[this.y].fill(this.#blanks(1)[0], start, end);
    this.#isWrapDue = false;
  }

  /** @param {number} start @param {number} end */
  eraseRows(start, end) {
    for (const line of this.lines.slice(start, end)) line.fill(this.#blanks(1)[0]);
  }

  /** What is erased takes the present background. @param {number} length @returns {Cell[]} */
  #blanks(length) {
    const { background } = this.style;
    return Array(length).fill(background ? { text: " ", style: { background } } : BLANK);
  }

  /** @param {string} mark */
  #combine(mark) {
    const line = this.lines[this.y];
    const last = this.#isWrapDue ? this.x : this.x - 1;
    const x = line[last]?.text === "" ? last - 1 : last;
    if (line[x]?.text && line[x].text.length < CELL_LENGTH_MAX) line[x] = { ...line[x], text: line[x].text + mark };
  }

  /** @param {Cell[][]} lines */
  #keep(lines) {
    if (this.hasScrollback) this.scrolledOff.push(...lines);
    if (this.scrolledOff.length > 2 * SCROLLBACK_MAX) this.scrolledOff.splice(0, SCROLLBACK_MAX);
  }
}
