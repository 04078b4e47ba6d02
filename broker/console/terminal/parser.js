/** Splits a terminal's output into text, controls and escape sequences (ECMA-48). Control strings are skipped. */

const [BELL, CANCEL, SUBSTITUTE, ESCAPE] = ["\x07", "\x18", "\x1a", "\x1b"];
const SEQUENCE_LENGTH_MAX = 256;

/**
 * @typedef {object} Listener
 * @property {(character: string) => void} print
 * @property {(character: string) => void} control
 * @property {(sequence: string) => void} escape what follows ESC, such as "(0"
 * @property {(name: string, parameters: string) => void} command such as "?h" and "1;25"
 */

export class Parser {
  /** @type {"text" | "escape" | "command" | "string"} */
  #state = "text";
  #collected = "";

  /** @param {Listener} listener */
  constructor(listener) {
    this.listener = listener;
  }

  /** @param {string} text it may end anywhere within a sequence */
  write(text) {
    for (const character of text) {
      if (character === ESCAPE) this.#enter("escape");
      else if (character === CANCEL || character === SUBSTITUTE) this.#enter("text");
      else if (this.#state === "string") this.#state = character === BELL ? "text" : "string";
      else if (character < " ") this.listener.control(character);
      else if (character >= "\x7f" && character < "\xa0") continue;
      else if (this.#state === "text") this.listener.print(character);
      else if (this.#state === "escape") this.#takeEscape(character);
      else this.#takeCommand(character);
    }
  }

  /** @param {"text" | "escape" | "command" | "string"} state */
  #enter(state) {
    [this.#state, this.#collected] = [state, ""];
  }

  /** @param {string} character */
  #collect(character) {
    if (this.#collected.length < SEQUENCE_LENGTH_MAX) this.#collected += character;
  }

  /** @param {string} character */
  #takeEscape(character) {
    if (character < "0") return this.#collect(character);
    if (!this.#collected && character === "[") return this.#enter("command");
    if (!this.#collected && "]PX^_".includes(character)) return this.#enter("string");
    this.#state = "text";
    this.listener.escape(this.#collected + character);
  }

  /** @param {string} character */
  #takeCommand(character) {
    if (character < "@") return this.#collect(character);
    this.#state = "text";
    const parts = /^([<-?]?)([\d:;]*)([ -/]*)$/.exec(this.#collected);
    if (parts) this.listener.command(parts[1] + parts[3] + character, parts[2]);
  }
}
