/** Work that repeats for as long as a page is shown. */
import { isPassing } from "./failure.js";

const RETRY_MS = 1000;
/** A step that was slow waits this many times as long, so that a large broker is not kept busy by its console. */
const REST_FACTOR = 5;

let refreshCount = 0;

/** Has every poll run now: something has changed. */
export function refresh() {
  refreshCount++;
  dispatchEvent(new Event("shoal:refresh"));
}

/** Ends early at an abort or a refresh. @param {number} milliseconds @param {AbortSignal} signal */
export function pause(milliseconds, signal) {
  return new Promise((resolve) => {
    const listening = new AbortController();
    const timer = Number.isFinite(milliseconds) ? setTimeout(end, milliseconds) : undefined;
    function end() {
      clearTimeout(timer);
      listening.abort();
      resolve(undefined);
    }
    addEventListener("shoal:refresh", end, { signal: listening.signal });
    signal.addEventListener("abort", end, { signal: listening.signal });
    if (signal.aborted) end();
  });
}

/**
 * @param {AbortSignal} signal @param {number} intervalMs
 * @param {() => Promise<void>} step @param {(error: unknown) => void} onFailure
 */
export async function poll(signal, intervalMs, step, onFailure) {
  while (!signal.aborted) {
    const [startedMs, refreshesBefore] = [performance.now(), refreshCount];
    const restMs = await step().then(
      () => Math.max(intervalMs, REST_FACTOR * (performance.now() - startedMs)),
      (error) => {
        onFailure(error);
        return isPassing(error) ? RETRY_MS : intervalMs;
      },
    );
    if (refreshesBefore === refreshCount) await pause(restMs, signal);
  }
}

/**
 * Repeats a step until it returns false, through any outage of the broker. Rejects at any other failure.
 * @param {AbortSignal} signal @param {() => Promise<boolean>} step
 */
export async function persist(signal, step) {
  while (!signal.aborted) {
    try {
      if (!(await step())) return;
    } catch (error) {
      if (!isPassing(error)) throw error;
      await pause(RETRY_MS, signal);
    }
  }
}
