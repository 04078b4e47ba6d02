/** A shell in a sandbox. Both directions go by offset, so it carries on across a restart of the broker. */
/** @import { Ending, SandboxAddress } from "../core/types.js" */
import { decodeBase64, encodeBase64, randomId } from "../core/bytes.js";
import { reasonOf } from "../core/failure.js";
import { persist } from "../core/loops.js";
import { call, WAIT_MS } from "../core/rpc.js";

const COMMAND = "command -v bash >/dev/null && exec bash; exec sh";
const PIECE_BYTES = 16384;
const SIGHUP = 1;

export class Shell {
  #execId = randomId();
  #offset = 0;
  /** @type {number[]} From `#inputOffset` on. */
  #input = [];
  #inputOffset = 0;
  #isSending = false;
  #hasNews = false;
  #hasStarted = false;

  /** @param {SandboxAddress} sandbox @param {{ columns: number, rows: number }} size @param {AbortSignal} signal */
  constructor(sandbox, size, signal) {
    this.sandbox = sandbox;
    this.size = size;
    this.signal = signal;
  }

  /** @param {(text: string) => void} show @returns {Promise<Ending | undefined>} */
  async run(show) {
    const env = { TERM: "xterm-256color", COLORTERM: "truecolor" };
    await call("sandbox.execStart", { ...this.sandbox, ...this.size, execId: this.#execId, command: COMMAND, env });
    this.#hasStarted = true;
    if (this.signal.aborted) this.#hangUp();
    this.signal.addEventListener("abort", () => this.#hangUp());
    addEventListener("pagehide", () => this.#hangUp(), { signal: this.signal });
    this.#send();
    return this.#read(show);
  }

  /** @param {string} text */
  type(text) {
    for (const byte of new TextEncoder().encode(text)) this.#input.push(byte);
    this.#send();
  }

  /** @param {{ columns: number, rows: number }} size */
  resize(size) {
    this.size = size;
    this.#send();
  }

  /** @param {object} params */
  #exchange(params) {
    return call("sandbox.execStream", { ...this.sandbox, execId: this.#execId, offset: this.#offset, ...params });
  }

  /** A shell that has ended or cannot be reached needs no signal. */
  #hangUp() {
    this.#exchange({ signal: SIGHUP }).catch(() => {});
  }

  /** @param {(text: string) => void} show */
  async #read(show) {
    const decoder = new TextDecoder();
    /** @type {Ending | undefined} */
    let ending;
    await persist(this.signal, async () => {
      const result = await this.#exchange({ wait: WAIT_MS });
      for (const { data = "" } of result.pieces) show(decoder.decode(decodeBase64(data), { stream: true }));
      [this.#offset, ending] = [result.offset, result.ending];
      return !ending;
    });
    return ending;
  }

  /** Output in these replies is ignored: the reader gets it too, and also any lasting failure. */
  async #send() {
    this.#hasNews = true;
    if (this.#isSending || !this.#hasStarted) return;
    this.#isSending = true;
    await persist(this.signal, () => this.#sendPiece()).catch(() => {});
    this.#isSending = false;
  }

  async #sendPiece() {
    const [input, offset] = [encodeBase64(this.#input.slice(0, PIECE_BYTES)), this.#offset];
    this.#hasNews = false;
    try {
      const { inputOffset, ending } = await this.#exchange({
        ...this.size,
        input,
        inputOffset: this.#inputOffset,
        wait: input ? WAIT_MS : 0,
      });
      this.#input.splice(0, inputOffset - this.#inputOffset);
      this.#inputOffset = inputOffset;
      return !ending && (this.#hasNews || this.#input.length > 0);
    } catch (error) {
      // The reader's next call overtook this one.
      if (reasonOf(error) === "gap" && offset !== this.#offset) return true;
      throw error;
    }
  }
}
