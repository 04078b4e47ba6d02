/** The method table, over one WebSocket. The first call after a loss opens another. */
/** @import { Results, SessionSummary } from "./types.js" */
import { Failure, offline, reasonOf } from "./failure.js";
import { signOut, storedKey } from "./key.js";
import { t } from "./text.js";

/** How long the broker may hold a call that waits for news. */
export const WAIT_MS = 20000;

/** The URL is relative, as a proxy may serve the broker below a path. */
function socketUrl() {
  return new URL("rpc", location.href).href.replace(/^http/, "ws");
}

/** An integer that a double cannot hold is kept as its digits, where the browser can. @param {string} text */
function parseExactly(text) {
  const { rawJSON } = /** @type {{ rawJSON?: (source: string) => unknown }} */ (JSON);
  /** @type {(key: string, value: unknown, context?: { source: string }) => unknown} */
  const keepDigits = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context ? rawJSON?.(context.source) : value;
  return JSON.parse(text, rawJSON && /\d{16}/.test(text) ? keepDigits : undefined);
}

class Link {
  /** @type {Map<number, { resolve: (result: unknown) => void, reject: (error: Failure) => void }>} */
  #pending = new Map();
  #lastId = 0;
  #requestBytesMax = Infinity;
  #socket = new WebSocket(socketUrl());

  /** @param {string} key */
  constructor(key) {
    this.#socket.onmessage = ({ data }) => this.#settle(parseExactly(data));
    this.ready = new Promise((resolve, reject) => {
      this.#socket.onopen = () => this.#authenticate(key).then(resolve, reject);
      this.#socket.onclose = () => {
        for (const each of [...this.#pending.values(), { reject }]) each.reject(offline());
      };
    });
  }

  get isLost() {
    return this.#socket.readyState > WebSocket.OPEN;
  }

  close() {
    this.#socket.close();
  }

  /** @param {string} method @param {object} params */
  async send(method, params) {
    const id = ++this.#lastId;
    const text = JSON.stringify({ jsonrpc: "2.0", id, method, params });
    if (this.isLost) throw offline();
    if (new TextEncoder().encode(text).length > this.#requestBytesMax) {
      throw new Failure(
        t("That is more than the broker takes at once ({bytes} bytes).", { bytes: this.#requestBytesMax }),
      );
    }
    this.#socket.send(text);
    return new Promise((resolve, reject) => this.#pending.set(id, { resolve, reject }));
  }

  /** @param {string} token */
  async #authenticate(token) {
    try {
      this.#requestBytesMax = (await this.send("session.auth", { token, protocol: 2, push: false })).maxRequestBytes;
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** @param {{ id: number, result?: unknown, error?: { message: string, data?: object } }} reply */
  #settle({ id, result, error }) {
    const caller = this.#pending.get(id);
    this.#pending.delete(id);
    if (error) caller?.reject(new Failure(error.message, error.data));
    else caller?.resolve(result);
  }
}

/** @type {Link | undefined} */
let link;

/** Rejects unless the broker takes the key. @param {string} key */
export async function checkKey(key) {
  const trial = new Link(key);
  await trial.ready;
  trial.close();
}

export function disconnect() {
  link?.close();
}

/**
 * @template {keyof Results} Method
 * @param {Method} method @param {object} params
 * @returns {Promise<Results[Method]>}
 */
export async function call(method, params = {}) {
  const key = storedKey();
  if (key === null) throw offline();
  if (!link || link.isLost) link = new Link(key);
  const used = link;
  await used.ready.catch((error) => {
    if (reasonOf(error) === "unauthorized") signOut();
    throw error;
  });
  return used.send(method, params);
}

/** Every session, the newest first. */
export async function listSessions() {
  /** @type {SessionSummary[]} */
  const all = [];
  /** @type {string | undefined} */
  let after;
  do {
    const page = await call("session.list", { after });
    all.push(...page.sessions);
    after = page.next;
  } while (after);
  return all.sort((one, other) => ((one.createdAt ?? "") < (other.createdAt ?? "") ? 1 : -1));
}

/** The questions that wait for the person, the oldest first. @param {string} [only] a session's id */
export async function listQuestions(only) {
  const ids = only ? [only] : (await listSessions()).flatMap((each) => (each.questionCount ? each.sessionId : []));
  const all = [];
  for (const sessionId of ids) {
    const { questions } = await call("question.inbox", { sessionId });
    all.push(...questions.map((question) => ({ ...question, sessionId })));
  }
  return all.sort((one, other) => Date.parse(one.timestamp) - Date.parse(other.timestamp));
}
