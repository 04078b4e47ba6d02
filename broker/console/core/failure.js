/** Why a request failed. */
import { t } from "./text.js";

const PASSING_REASONS = ["offline", "unavailable", "store_unavailable"];

export class Failure extends Error {
  /** @param {string} message @param {{ reason?: string, lastMissing?: number }} data the protocol's `error.data` */
  constructor(message, data = {}) {
    super(message);
    this.data = data;
  }
}

export function offline() {
  return new Failure(t("The broker cannot be reached."), { reason: "offline" });
}

/** @param {unknown} error */
export function reasonOf(error) {
  return error instanceof Failure ? error.data.reason : undefined;
}

/** Whether the same request may well succeed soon, as after a restart of the broker. @param {unknown} error */
export function isPassing(error) {
  return PASSING_REASONS.includes(reasonOf(error) ?? "");
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
