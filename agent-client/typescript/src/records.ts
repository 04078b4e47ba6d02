/** What calls take, return and throw. */

export type Params = Record<string, unknown>;

/** `reason` is one of the protocol's, and `data` has what came with it, such as the `version` of a conflict. */
export class ShoalError extends Error {
  override name = "ShoalError";

  constructor(
    readonly reason: string,
    message: string,
    readonly data: Params = {},
  ) {
    super(message);
  }
}

export interface Abortable {
  signal?: AbortSignal;
}

export interface Waiting extends Abortable {
  /** Without it, for as long as it takes. */
  timeoutMs?: number;
}

export interface Following extends Waiting {
  /** The `seq` of the last entry read. Without it, reading starts at the oldest kept. */
  after?: number;
}

export interface Keyed {
  /** Makes the call count once even if this program runs again. */
  key?: string;
}

export interface Sending extends Keyed {
  steer?: boolean;
}

export interface Pushing extends Keyed {
  after?: (string | number)[];
  maxAttempts?: number;
}

export interface Working extends Abortable {
  leaseMs?: number;
  untilDrained?: boolean;
}

export interface Message<Payload = unknown> {
  id: number;
  from: string;
  /** Null in a broadcast. */
  to: string | null;
  type: string;
  payload: Payload;
  priority: "normal" | "steer";
  timestamp: string;
  /** Above 1 if it may have been handled before. */
  deliveries: number;
  expectsReply?: boolean;
}

export interface Entry<Value = unknown> {
  value: Value | null;
  /** 0 if the key is absent. */
  version: number;
}

export interface Task<Payload = unknown> {
  id: number;
  key?: string;
  payload: Payload;
  attempt: number;
  lease: string;
}

export interface Publication<Payload = unknown> {
  seq: number;
  topic: string;
  from: string;
  payload: Payload;
  timestamp: string;
}

export interface SessionEvent extends Params {
  seq: number;
  type: string;
  timestamp: string;
}

export type Status = "success" | "failure" | "cancelled";

export interface Completion {
  sandboxName: string;
  status: Status;
  reason: string;
  summary: string;
  exitCode?: number;
  signal?: number;
  branch?: string;
}

export interface Output {
  /** "omitted" where the log has a hole. */
  stream: "stdout" | "stderr" | "omitted";
  data: Uint8Array;
  omittedBytes: number;
}
