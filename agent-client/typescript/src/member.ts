import { setTimeout as sleep } from "node:timers/promises";

import { ShoalError } from "./records.js";
import type { Abortable, Following, Keyed, Params, Pushing, Sending, Waiting, Working } from "./records.js";
import type { Completion, Entry, Message, Output, Publication, SessionEvent, Task } from "./records.js";
import type { Transport } from "./transport.js";

interface Stored {
  id: number;
}

interface LogPage {
  pieces: { stream?: Output["stream"]; data?: string; omittedBytes?: number }[];
  offset: number;
  ended: boolean;
}

const sending = ({ key, steer }: Sending) => ({ key, priority: steer ? "steer" : undefined });

/** What agents and orchestrators can both do. A type parameter states what a payload is; nothing checks it. */
export class Member {
  readonly #transport: Transport;

  protected constructor(
    transport: Transport,
    readonly session: string,
    readonly name: string,
  ) {
    this.#transport = transport;
  }

  /** Any method of the protocol. */
  call<Result = unknown>(method: string, params: Params = {}, options: Abortable = {}): Promise<Result> {
    return this.#transport.call<Result>(method, params, options);
  }

  /** Gives the message's id once it is stored. */
  async send(to: string, type: string, payload?: unknown, options: Sending = {}): Promise<number> {
    return (await this.call<Stored>("message.send", { to, type, payload, ...sending(options) })).id;
  }

  async broadcast(type: string, payload?: unknown, options: Sending = {}): Promise<number> {
    return (await this.call<Stored>("message.broadcast", { type, payload, ...sending(options) })).id;
  }

  /** The next message, which comes again unless it is acknowledged. Undefined at the timeout, or if none can come. */
  async receive<Payload>(options: Waiting = {}): Promise<Message<Payload> | undefined> {
    // One at a time, so that a steer overtakes the backlog and no message waits out its time for an ack in here.
    const { messages } = await this.#transport.poll<{ messages: Message<Payload>[] }>(
      "message.recv",
      { limit: 1 },
      options,
      (got) => got.messages.length,
    );
    if (messages[0]) await this.call("message.seen", { ids: [messages[0].id] }, options);
    return messages[0];
  }

  async ack(message: Message): Promise<void> {
    await this.call("message.ack", { ids: [message.id] });
  }

  /** Acknowledges each message when the loop comes back for the next, so not the one at which it is left. */
  async *messages<Payload>(options: Waiting = {}): AsyncGenerator<Message<Payload>, void> {
    for (let message; (message = await this.receive<Payload>(options)); ) {
      yield message;
      await this.ack(message);
    }
  }

  /** Gives the answer. After `timed_out`, asking with the same `key` goes on waiting for the same question. */
  async ask<Answer>(to: string, payload?: unknown, options: Waiting & Keyed = {}): Promise<Answer> {
    const { id } = await this.call<Stored>("question.ask", { to, payload, key: options.key }, options);
    type Waited = { answer: { payload: Answer } | null };
    const { answer } = await this.#transport.poll<Waited>("question.wait", { id }, options, (got) => got.answer);
    if (!answer) throw new ShoalError("timed_out", `question ${String(id)} has no answer yet`, { id });
    return answer.payload;
  }

  async reply(question: Message, payload?: unknown): Promise<void> {
    await this.call("question.reply", { id: question.id, payload });
  }

  get<Value>(key: string): Promise<Entry<Value>> {
    return this.call("context.get", { key });
  }

  /** Gives the new version. An `ifVersion` of 0 means that the key must be absent. */
  async set(key: string, value: unknown, options: { ifVersion?: number; ttlMs?: number } = {}): Promise<number> {
    return (await this.call<Entry>("context.set", { key, value, ...options })).version;
  }

  async delete(key: string, options: { ifVersion?: number } = {}): Promise<void> {
    await this.call("context.delete", { key, ...options });
  }

  async push(queue: string, payload?: unknown, options: Pushing = {}): Promise<number> {
    return (await this.call<Stored>("queue.push", { queue, payload, ...options })).id;
  }

  /** Runs `handler` on task after task. What it returns is the result, and what it throws fails the attempt. */
  async work<Payload>(queue: string, handler: (task: Task<Payload>) => unknown, options: Working = {}): Promise<void> {
    const { leaseMs = 30_000, untilDrained = true, signal } = options;
    for (;;) {
      const { task, drained } = await this.#transport.call<{ task: Task<Payload> | null; drained?: boolean }>(
        "queue.claim",
        { queue, leaseMs, untilDrained },
        { signal, until: Infinity },
      );
      if (drained) return;
      if (task) await this.#carryOut(task.lease, leaseMs, () => handler(task));
    }
  }

  async #carryOut(lease: string, leaseMs: number, action: () => unknown) {
    const done = new AbortController();
    void this.#renew(lease, leaseMs, done.signal);
    try {
      await this.call("queue.finish", { lease, result: await action() });
    } catch (failure) {
      const error = Buffer.from(String(failure).slice(0, 4096)).toString();
      await this.call("queue.fail", { lease, error }).catch((caught: unknown) => {
        // Either way the attempt is over, or will be when its lease expires.
        if (!(caught instanceof ShoalError && ["lease_lost", "outcome_unknown"].includes(caught.reason))) throw caught;
      });
    } finally {
      done.abort();
    }
  }

  async #renew(lease: string, leaseMs: number, signal: AbortSignal) {
    while (await sleep(leaseMs / 3, true, { signal }).catch(() => false))
      // If the lease is lost, finishing finds that out.
      await this.call("queue.renew", { lease, leaseMs }, { signal }).catch(() => undefined);
  }

  async publish(topic: string, payload?: unknown, options: Keyed = {}): Promise<number> {
    return (await this.call<{ seq: number }>("topic.publish", { topic, payload, ...options })).seq;
  }

  /** Until the session ends, or nothing comes for `timeoutMs`. */
  subscribe<Payload>(pattern: string, options: Following = {}): AsyncGenerator<Publication<Payload>, void> {
    return this.#follow("topic.read", "messages", { pattern }, options);
  }

  /** Like `subscribe`, for the session's events. */
  events(types?: string, options: Following = {}): AsyncGenerator<SessionEvent, void> {
    return this.#follow("events.read", "events", { types }, options);
  }

  async *#follow<Item>(method: string, key: "messages" | "events", params: Params, options: Following) {
    type Page = Record<typeof key, Item[]>;
    for (let after = options.after; ; ) {
      const page = await this.#transport.poll<Page>(method, { ...params, after }, options, (got) => got[key].length);
      if (!page[key].length) return;
      yield* page[key];
      after = page.cursor;
    }
  }

  /** Takes the protocol's spawn parameters. Gives the agents' names, several with `count`, once they run. */
  async spawn(name: string, command: string | string[], params: Params = {}): Promise<string[]> {
    type Spawned = { name: string; agents?: { name: string }[] };
    const spawned = await this.call<Spawned>("session.spawn", { name, command, ...params });
    return (spawned.agents ?? [spawned]).map((agent) => agent.name);
  }

  /** How these agents ended, or all the others. `timed_out` has `completions` and `pending` in its data. */
  async wait(names?: string[], options: Waiting = {}): Promise<Record<string, Completion>> {
    type Waited = { completions: Completion[]; pending: string[] };
    const waited = await this.#transport.poll<Waited>("session.wait", { names }, options, (got) => !got.pending.length);
    if (waited.pending.length)
      throw new ShoalError("timed_out", `still waiting for ${waited.pending.join(", ")}`, waited);
    return Object.fromEntries(waited.completions.map((completion) => [completion.sandboxName, completion]));
  }

  /** What the agent has written so far, or with `follow` until it ends. */
  async *logs(name: string, { follow, signal }: Abortable & { follow?: boolean } = {}): AsyncGenerator<Output, void> {
    const options = { signal, until: follow ? Infinity : undefined };
    for (let offset = 0; ; ) {
      const page: LogPage = await this.#transport.call<LogPage>("sandbox.logs", { name, offset }, options);
      for (const { stream = "omitted", data = "", omittedBytes = 0 } of page.pieces)
        yield { stream, data: Buffer.from(data, "base64"), omittedBytes };
      if (page.ended || !(follow || page.pieces.length)) return;
      offset = page.offset;
    }
  }

  /** Settles once the agent has ended. */
  async kill(name: string): Promise<void> {
    await this.call("sandbox.kill", { name });
  }
}
