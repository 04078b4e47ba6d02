/** A session's events from the oldest that is kept, by cursor, so that an outage neither loses nor repeats one. */
/** @import { Agent, Session, SessionEvent } from "../core/types.js" */
import { Failure } from "../core/failure.js";
import { persist } from "../core/loops.js";
import { call, WAIT_MS } from "../core/rpc.js";

const EVENTS_AT_ONCE = 2000;

/**
 * @typedef {object} Listener
 * @property {(events: SessionEvent[]) => void} onEvents
 * @property {(lastMissing: number) => void} onGap
 * @property {(agents: Agent[]) => void} onAgents after a gap, which may have had all the events of some of them
 */

/** Resolves once the session has ended. @param {string} sessionId @param {AbortSignal} signal @param {Listener} listener */
export function followEvents(sessionId, signal, { onEvents, onGap, onAgents }) {
  let after = 0;
  /** @type {Session | undefined} As it was at a gap, until the events have caught up with it. */
  let snapshot;
  const read = async () => {
    const { events, cursor, ended } = await call("events.read", {
      sessionId,
      after,
      limit: EVENTS_AT_ONCE,
      wait: WAIT_MS,
    });
    after = cursor;
    onEvents(events);
    if (snapshot && cursor >= snapshot.lastEventSeq) onAgents(snapshot.agents.splice(0));
    return !ended;
  };
  const bridgeGap = async (/** @type {unknown} */ error) => {
    if (!(error instanceof Failure) || !error.data.lastMissing) throw error;
    snapshot = await call("session.get", { sessionId });
    onGap((after = error.data.lastMissing));
    return true;
  };
  return persist(signal, () => read().catch(bridgeGap));
}
