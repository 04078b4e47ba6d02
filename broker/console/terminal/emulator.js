/**
 * The part of xterm that shells, editors and monitors use. It has no mouse, title or clipboard, and answers only with
 * numbers, so a program cannot have it type text of the program's choosing.
 */
import { Parser } from "./parser.js";
import { Screen } from "./screen.js";
import { PLAIN, restyle } from "./style.js";

const TAB_WIDTH = 8;
const PARAMETER_MAX = 4096;
/** What `_` to `~` stand for in the line-drawing set. */
const LINE_DRAWING = " ◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·";

export const MODE = { applicationKeys: 1, origin: 6, wrap: 7, cursor: 25, bracketedPaste: 2004 };

/** @typedef {(screen: Screen, count: number, numbers: number[]) => void} Command `count` is the first number, or 1. */

/** @type {Command} */
function eraseInLine(screen, _, [part]) {
  screen.eraseCells(part ? 0 : screen.x, part === 1 ? screen.x + 1 : screen.columns);
}

/** @type {Command} */
function eraseInScreen(screen, count, [part]) {
  if (part > 2) return;
  eraseInLine(screen, count, [part]);
  screen.eraseRows(part ? 0 : screen.y + 1, part === 1 ? screen.y : Infinity);
}

/** @type {Command} */
function setMargins(screen, top, [, bottom]) {
  const last = Math.min(bottom || Infinity, screen.lines.length);
  if (top >= last) return;
  [screen.top, screen.bottom] = [top - 1, last - 1];
  screen.moveTo(0, 0);
}

/** @param {Screen} screen @param {number} stops */
function tabulate(screen, stops) {
  screen.moveTo(((stops > 0 ? Math.floor : Math.ceil)(screen.x / TAB_WIDTH) + stops) * TAB_WIDTH, screen.y);
}

/** Those that concern only the screen, by their last character. @type {Record<string, Command | undefined>} */
const COMMANDS = {
  "@": (screen, count) => screen.shiftCells(count),
  A: (screen, count) => screen.moveDown(-count),
  B: (screen, count) => screen.moveDown(count),
  C: (screen, count) => screen.moveTo(screen.x + count, screen.y),
  D: (screen, count) => screen.moveTo(screen.x - count, screen.y),
  E: (screen, count) => screen.moveTo(0, screen.y + count),
  F: (screen, count) => screen.moveTo(0, screen.y - count),
  G: (screen, count) => screen.moveTo(count - 1, screen.y),
  I: (screen, count) => tabulate(screen, count),
  J: eraseInScreen,
  K: eraseInLine,
  L: (screen, count) => screen.scroll(-count, screen.y),
  M: (screen, count) => screen.scroll(count, screen.y),
  P: (screen, count) => screen.shiftCells(-count),
  S: (screen, count) => screen.scroll(count, screen.top),
  T: (screen, count) => screen.scroll(-count, screen.top),
  X: (screen, count) => screen.eraseCells(screen.x, screen.x + count),
  Z: (screen, count) => tabulate(screen, -count),
  "`": (screen, count) => screen.moveTo(count - 1, screen.y),
  d: (screen, count) => screen.moveTo(screen.x, count - 1),
  h: (screen, mode) => (screen.inserts ||= mode === 4),
  l: (screen, mode) => (screen.inserts &&= mode !== 4),
  r: setMargins,
};

export class Emulator {
  /** Those of MODE that are on. */
  modes = new Set([MODE.cursor]);
  #parser = new Parser(this);
  #saved = { x: 0, y: 0, style: PLAIN };
  /** Whether each of the two character sets draws lines, and which is in use. */
  #charsets = { drawsLines: [false, false], active: 0 };
  #lastPrinted = " ";

  /** @param {number} columns at least 2 @param {number} rows @param {(text: string) => void} answer */
  constructor(columns, rows, answer) {
    this.answer = answer;
    this.main = this.screen = new Screen(columns, rows, true);
  }

  /** @param {string} text */
  write(text) {
    this.#parser.write(text);
  }

  /** @param {number} columns @param {number} rows */
  resize(columns, rows) {
    for (const screen of new Set([this.main, this.screen])) screen.resize(columns, rows);
  }

  /** @param {string} character */
  print(character) {
    const { drawsLines, active } = this.#charsets;
    this.#lastPrinted = (drawsLines[active] && LINE_DRAWING[character.charCodeAt(0) - 0x5f]) || character;
    this.screen.print(this.#lastPrinted);
  }

  /** @param {string} character */
  control(character) {
    const { screen } = this;
    if (character === "\r") screen.moveTo(0, screen.y);
    else if ("\n\v\f".includes(character)) screen.feed(1);
    else if (character === "\b") screen.moveTo(screen.x - 1, screen.y);
    else if (character === "\t") tabulate(screen, 1);
    else if (character === "\x0e" || character === "\x0f") this.#charsets.active = Number(character === "\x0e");
  }

  /** @param {string} sequence */
  escape(sequence) {
    if (sequence === "7") this.#save();
    else if (sequence === "8") this.#restore();
    else if (sequence === "D" || sequence === "M") this.screen.feed(sequence === "D" ? 1 : -1);
    else if (sequence === "E") [..."\r\n"].forEach((character) => this.control(character));
    else if (sequence === "c") this.#reset();
    else if ("()".includes(sequence[0])) this.#charsets.drawsLines["()".indexOf(sequence[0])] = sequence[1] === "0";
  }

  /** @param {string} name @param {string} parameters */
  command(name, parameters) {
    const { screen } = this;
    if (name === "m") return void (screen.style = restyle(screen.style, parameters));
    const numbers = parameters.split(";").map((each) => Math.min(parseInt(each) || 0, PARAMETER_MAX));
    const count = numbers[0] || 1;
    if (name === "H" || name === "f")
      screen.moveTo((numbers[1] || 1) - 1, count - 1 + (this.modes.has(MODE.origin) ? screen.top : 0));
    else if (name === "?h" || name === "?l") numbers.forEach((mode) => this.#setMode(mode, name === "?h"));
    else if (name === "b")
      for (let left = Math.min(count, screen.columns); left; left--) screen.print(this.#lastPrinted);
    else if (name === "s") this.#save();
    else if (name === "u") this.#restore();
    else if (name === "c") this.answer("\x1b[?1;2c");
    else if (name === "n") this.answer(count === 6 ? `\x1b[${screen.y + 1};${screen.x + 1}R` : "\x1b[0n");
    else COMMANDS[name]?.(screen, count, numbers);
  }

  /** The main screen keeps its cursor while the other is shown. @param {number} mode @param {boolean} isOn */
  #setMode(mode, isOn) {
    const { columns, lines } = this.main;
    if (mode === 47 || mode === 1047 || mode === 1049)
      this.screen = isOn ? new Screen(columns, lines.length, false) : this.main;
    else if (mode === MODE.wrap) this.screen.wraps = isOn;
    else if (isOn) this.modes.add(mode);
    else this.modes.delete(mode);
  }

  #save() {
    const { x, y, style } = this.screen;
    this.#saved = { x, y, style };
  }

  #restore() {
    this.screen.moveTo(this.#saved.x, this.#saved.y);
    this.screen.style = this.#saved.style;
  }

  #reset() {
    this.main = this.screen = new Screen(this.main.columns, this.main.lines.length, true);
    this.modes = new Set([MODE.cursor]);
    this.#charsets = { drawsLines: [false, false], active: 0 };
  }
}
