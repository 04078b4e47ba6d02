/**
 * JSON-RPC over HTTP, and the rules for trying again.
 *
 * Each call has a connection of its own. So nothing keeps the process alive between calls, and a broken connection
 * always belongs to the call that finds it broken: one that could not connect was certainly not carried out.
 */
import { randomUUID } from "node:crypto";
import { request, type IncomingMessage, type RequestOptions } from "node:http";
import { request as requestSecurely } from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

import { ShoalError, type Abortable, type Params, type Waiting } from "./records.js";

/** The broker stores these once for each key. */
const KEYED = /^(message\.(send|broadcast)|question\.ask|queue\.push|topic\.publish)$/;
/** A second one of these changes nothing, or takes only what the broker offers again. */
const REPEATABLE = [
  /^(\w+\.(get|list|read|status|wait)|message\.(recv|seen|ack|receipt|parked)|question\.(reply|inbox))$/,
  /^(context\.(keys|claim)|queue\.(claim|renew|finish|tasks)|sandbox\.(complete|kill|logs)|session\.close)$/,
  KEYED,
];
/** These may pull an image, run a command or copy a tree before they answer. */
const SLOW = /^(session\.spawn|sandbox\.(?!complete|logs)|(workspace|skill|snapshot|volume)\.)/;
const SLOW_MS = 3_600_000;
const WAIT_AT_ONCE_MS = 25_000;
const ANSWER_MS = 10_000;
const PAUSE_FIRST_MS = 20;
const PAUSE_MAX_MS = 1000;
const TIMER_MAX_MS = 2 ** 31 - 1;

export interface Settings {
  url: string;
  token: string;
  session?: string;
  name?: string;
  patienceMs: number;
  /** Without it, a broker that has never answered is not waited for: the URL is probably wrong. */
  expectsBroker?: boolean;
}

interface Reply {
  jsonrpc?: string;
  result?: unknown;
  error?: { message: string; data?: Params & { reason?: string } };
}

/** An attempt failed for a cause that may pass. */
class Interruption extends Error {
  constructor(
    readonly error: ShoalError,
    readonly isInDoubt: boolean,
    readonly wasCut = false,
  ) {
    super(error.message);
  }
}

function attempt<Value>(action: () => Value): Value | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

function parseAddress(url: string): RequestOptions {
  if (url.startsWith("unix://")) return { socketPath: url.slice("unix://".length) };
  const parsed = attempt(() => new URL(url));
  if (parsed && ["http:", "https:"].includes(parsed.protocol) && parsed.pathname === "/")
    return { protocol: parsed.protocol, host: parsed.hostname.replace(/^\[|\]$/g, ""), port: parsed.port };
  throw new ShoalError("invalid_params", `'${url}' is not a URL such as http://127.0.0.1:7462 or unix:///path`);
}

/** A socket's path may have commas, so it ends the list. */
function splitUrls(urls: string): string[] {
  return (urls.match(/\s*unix:.*|[^,]+/gs) ?? [urls]).map((url) => url.trim());
}

function headersOf({ token, session, name }: Settings): Record<string, string> {
  const headers: Record<string, string> = { "X-Shoal-Protocol": "2", "Content-Type": "application/json" };
  for (const [key, value] of Object.entries({ "X-Auth-Token": token, "X-Session-Id": session, "X-Sandbox-Name": name }))
    // Node writes a byte for each character, and the broker reads UTF-8.
    if (value) headers[key] = Buffer.from(value).toString("latin1");
  return headers;
}

const waitKey = (method: string) => (method === "session.wait" ? "timeoutMs" : "wait");

function silenceAllowedMs(method: string, params: Params): number {
  const waitMs = Number(params[waitKey(method)] ?? (method === "session.wait" ? 30_000 : 0)) || 0;
  return Math.min(Math.max(waitMs, 0) + (SLOW.test(method) ? SLOW_MS : ANSWER_MS), TIMER_MAX_MS);
}

export class Transport {
  readonly #settings: Settings;
  readonly #targets: RequestOptions[];
  #current = 0;

  constructor(settings: Settings) {
    this.#settings = { ...settings };
    const headers = headersOf(settings);
    const common = { method: "POST", path: "/rpc", headers, agent: false };
    this.#targets = splitUrls(settings.url).map((url) => ({ ...parseAddress(url), ...common }));
  }

  /** With `until`, a time of `performance.now`, each attempt asks the broker to wait for the time that is left. */
  async call<Result>(method: string, params: Params, { signal, until }: Abortable & { until?: number } = {}) {
    // A copy in depth, since the caller may change a payload while it waits to be sent again.
    const given = JSON.parse(JSON.stringify(params)) as Params;
    if (KEYED.test(method) && !given.key) given.key = randomUUID();
    let untried = this.#targets.length;
    for (let giveUp = Infinity, pauseMs = PAUSE_FIRST_MS; ; pauseMs = Math.min(2 * pauseMs, PAUSE_MAX_MS)) {
      const started = performance.now();
      const index = this.#current;
      if (until !== undefined)
        given[waitKey(method)] = Math.ceil(Math.min(Math.max(until - started, 0), WAIT_AT_ONCE_MS));
      try {
        return (await this.#exchange(index, method, given, signal)) as Result;
      } catch (caught) {
        signal?.throwIfAborted();
        if (!(caught instanceof Interruption)) throw caught;
        this.#current = (index + 1) % this.#targets.length;
        // A wait that the broker held for a while shows that the last outage had ended.
        if (caught.wasCut && performance.now() - started > PAUSE_MAX_MS) giveUp = Infinity;
        giveUp = Math.min(giveUp, performance.now() + this.#settings.patienceMs);
        this.#checkRetry(method, caught, giveUp, --untried > 0);
      }
      // With jitter, so that a thousand agents do not all return in the same instant.
      await sleep((pauseMs * (1 + Math.random())) / 2, undefined, { signal }).catch(() => signal?.throwIfAborted());
    }
  }

  /** The first result that is `ready` or has ended, or else the last within the time. */
  async poll<Result>(method: string, params: Params, waiting: Waiting, ready: (result: Result) => unknown) {
    const until = performance.now() + (waiting.timeoutMs ?? Infinity);
    for (;;) {
      const options = { signal: waiting.signal, until };
      const result = await this.call<Result & { ended?: boolean; cursor?: number }>(method, params, options);
      if (ready(result) || result.ended || performance.now() >= until) return result;
      if (result.cursor !== undefined) params = { ...params, after: result.cursor };
    }
  }

  #checkRetry(method: string, { error, isInDoubt }: Interruption, giveUp: number, hasUntried: boolean) {
    if (isInDoubt && !REPEATABLE.some((pattern) => pattern.test(method)))
      throw new ShoalError("outcome_unknown", `${method} may or may not have been done: ${error.message}`);
    if (!hasUntried && (!this.#settings.expectsBroker || performance.now() >= giveUp)) throw error;
  }

  async #exchange(index: number, method: string, params: Params, signal?: AbortSignal): Promise<unknown> {
    signal?.throwIfAborted();
    const options = { ...this.#targets[index], signal, timeout: silenceAllowedMs(method, params) };
    const isSecure = options.protocol === "https:";
    const outgoing = (isSecure ? requestSecurely : request)(options);
    const progress = { isConnected: false, isSilent: false };
    outgoing.on("socket", (socket) => {
      const event = isSecure ? "secureConnect" : "connect";
      socket.once(event, () => (progress.isConnected = this.#settings.expectsBroker = true));
    });
    outgoing.on("timeout", () => {
      progress.isSilent = true;
      outgoing.destroy(new Error("timed out"));
    });
    const [status, body] = await new Promise<IncomingMessage>((resolve, reject) => {
      outgoing.on("response", resolve).on("error", reject);
      outgoing.end(Buffer.from(JSON.stringify({ jsonrpc: "2.0", id: 1, method, params })));
    })
      .then(async (response) => [response.statusCode ?? 0, await text(response)] as const)
      .catch((cause: unknown) => {
        const message = `cannot reach the broker at ${this.#settings.url}: ${String(cause)}`;
        const error = new ShoalError("unavailable", message);
        throw new Interruption(error, progress.isConnected, progress.isConnected && !progress.isSilent);
      })
      .finally(() => outgoing.destroy());
    return this.#resultOf(status, body);
  }

  #resultOf(status: number, body: string): unknown {
    const reply = attempt(() => JSON.parse(body) as Reply | null);
    if (reply?.jsonrpc !== "2.0") {
      const message = `${this.#settings.url} answered with status ${String(status)}, and not with JSON-RPC`;
      // That is how a proxy says that the broker is away.
      if (status >= 500) throw new Interruption(new ShoalError("unavailable", message), true);
      throw new ShoalError("failed", message);
    }
    if (!reply.error) return reply.result;
    const error = new ShoalError(reply.error.data?.reason ?? "failed", reply.error.message, reply.error.data);
    throw ["unavailable", "store_unavailable"].includes(error.reason) ? new Interruption(error, true) : error;
  }
}
