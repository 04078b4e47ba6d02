/** A container that runs Claude Code, with the surface of AgentBox's SDK. It needs only `fetch`. */
import type { AgentBoxConfig, ContainerResponse, QueryMessage, QueryOptions } from "./agentbox_types.js";

export * from "./agentbox_types.js";
export type Message = QueryMessage;

export class AgentBoxError extends Error {
  override name = "AgentBoxError";
}

/** The broker refused, and `body` says why. */
export class ApiError extends AgentBoxError {
  override name = "ApiError";

  constructor(
    readonly status: number,
    readonly body: string,
  ) {
    super(`API error ${String(status)}: ${body}`);
  }
}

/** A query's stream was aborted, or broke off before its last message. */
export class StreamError extends AgentBoxError {
  override name = "StreamError";

  constructor(message: string, cause?: unknown) {
    super(message, { cause });
  }
}

async function send(url: string, token: string, method: string, body?: object, signal?: AbortSignal) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(url, { method, headers, body: JSON.stringify(body), signal }).catch((cause: unknown) => {
    signal?.throwIfAborted();
    throw new AgentBoxError(`cannot reach ${url}`, { cause });
  });
  if (!response.ok) throw new ApiError(response.status, (await response.text()) || response.statusText);
  return response;
}

async function* linesOf(body: AsyncIterable<Uint8Array>): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  let unfinished = "";
  for await (const bytes of body) {
    const [first = "", ...others] = decoder.decode(bytes, { stream: true }).split("\n");
    const lines = [unfinished + first, ...others];
    unfinished = lines.pop() ?? "";
    yield* lines;
  }
}

/** Each event has one line of data. An AgentBox server leaves the type out of an error's. */
async function* messagesOf(body: AsyncIterable<Uint8Array>): AsyncGenerator<QueryMessage> {
  let type = "";
  for await (const line of linesOf(body)) {
    if (line.startsWith("event:")) type = line.slice("event:".length).trim();
    if (line.startsWith("data:")) yield { type, ...JSON.parse(line.slice("data:".length)) } as QueryMessage;
  }
}

export class AgentBox {
  readonly #url: string;
  readonly #token: string;

  private constructor(
    readonly id: string,
    containers: string,
    token: string,
  ) {
    this.#url = `${containers}/${encodeURIComponent(id)}`;
    this.#token = token;
  }

  /** Resolves once the container takes queries. */
  static async create({ agentServer, token, ...body }: AgentBoxConfig): Promise<AgentBox> {
    const containers = `${agentServer.replace(/\/+$/, "")}/api/containers`;
    const { id } = (await (await send(containers, token, "POST", body)).json()) as ContainerResponse;
    return new AgentBox(id, containers, token);
  }

  /** The last message is a result or an error. Leaving the loop early, or aborting, stops Claude Code. */
  async *query(prompt: string, options?: QueryOptions, signal?: AbortSignal): AsyncGenerator<QueryMessage> {
    const response = await send(`${this.#url}/query`, this.#token, "POST", { prompt, options }, signal);
    let isWhole = false;
    try {
      for await (const message of messagesOf(response.body as AsyncIterable<Uint8Array>)) {
        isWhole = message.type === "result" || message.type === "error";
        yield message;
      }
    } catch (cause) {
      throw new StreamError(signal?.aborted ? "the query was aborted" : "the stream cannot be read", cause);
    }
    if (!isWhole) throw new StreamError("the stream ended before the query did");
  }

  /** Safe to repeat. */
  async delete(): Promise<void> {
    try {
      await send(this.#url, this.#token, "DELETE");
    } catch (error) {
      if (!(error instanceof ApiError) || error.status !== 404) throw error;
    }
  }
}
