/** A session's events, indexed by agent. Each is taken in constant time, and nothing here touches the page. */
/** @import { SessionEvent } from "../core/types.js" */

/** Past the first, the oldest events are dropped until the second are left. */
const [EVENTS_MAX, EVENTS_KEPT] = [300_000, 200_000];

/** @type {Record<string, string | undefined>} */
const STATE_AFTER = {
  "agent.registered": "registered",
  "agent.spawned": "starting",
  "agent.started": "running",
  "agent.restarted": "starting",
  "agent.ended": "ended",
  "agent.unregistered": "ended",
  "turn.started": "working",
  "turn.ended": "idle",
};

export const FINAL_STATES = ["success", "failure", "cancelled", "ended"];

/** How many of the rising `numbers` are below `limit`. @param {number[]} numbers @param {number} limit */
export function countBelow(numbers, limit) {
  let [low, high] = [0, numbers.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (numbers[middle] < limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Who did it, if anybody. @param {SessionEvent} event */
export function actorOf(event) {
  return event.from ?? event.name ?? event.worker ?? event.changedBy;
}

export class Lane {
  /** @type {number[]} The positions of the events that it did or received. */
  positions = [];
  /** @type {number[]} The position at which it entered each of `states`. */
  changes = [];
  /** @type {string[]} */
  states = [];
  /** Its turns then say when it works, and its tasks do not. */
  hasTurns = false;

  /** @param {string} name @param {number} row @param {string} firstState */
  constructor(name, row, firstState) {
    this.name = name;
    this.row = row;
    if (firstState) this.enter(firstState, -1);
  }

  /** Empty before it joined. @param {number} count of the events that have happened */
  stateAfter(count) {
    return this.states[countBelow(this.changes, count) - 1] ?? "";
  }

  /** @param {string} state @param {number} position */
  enter(state, position) {
    const last = this.states.at(-1) ?? "";
    const keepsResult =
      FINAL_STATES.includes(last) && !["starting", "registered", "success", "failure"].includes(state);
    if (state === last || keepsResult) return;
    this.changes.push(position);
    this.states.push(state);
  }
}

export class History {
  /** @type {SessionEvent[]} An event's position is its index here. */
  events = [];
  /** @type {Lane[]} */
  lanes = [];
  /** @type {Map<string, Lane>} */
  byName = new Map();

  /** @param {string} name @param {string} firstState for an agent whose joining is no longer kept */
  laneFor(name, firstState = "registered") {
    const lane = this.byName.get(name) ?? new Lane(name, this.lanes.length, firstState);
    if (lane.row === this.lanes.length) this.byName.set(name, (this.lanes[lane.row] = lane));
    return lane;
  }

  /** @param {SessionEvent[]} events @returns {number} how many old ones were dropped, which moves every position */
  add(events) {
    events.forEach((event) => this.#index(event));
    if (this.events.length <= EVENTS_MAX) return 0;
    const dropped = this.events.length - EVENTS_KEPT;
    this.events = this.events.slice(dropped);
    for (const lane of this.lanes) {
      const stale = Math.max(countBelow(lane.changes, dropped) - 1, 0);
      lane.positions = lane.positions.slice(countBelow(lane.positions, dropped)).map((position) => position - dropped);
      lane.changes = lane.changes.slice(stale).map((position) => position - dropped);
      lane.states = lane.states.slice(stale);
    }
    return dropped;
  }

  /** @param {SessionEvent} event */
  #index(event) {
    const position = this.events.push(event) - 1;
    const [name, isJoining] = [actorOf(event), event.type === "agent.spawned" || event.type === "agent.registered"];
    const actor = name ? this.laneFor(name, isJoining ? "" : undefined) : undefined;
    const recipient = event.to ? this.laneFor(event.to) : undefined;
    actor?.positions.push(position);
    if (recipient !== actor) recipient?.positions.push(position);
    if (actor && event.type === "turn.started") actor.hasTurns = true;
    const state = actor?.hasTurns && event.type === "task.changed" ? undefined : stateAfter(event);
    if (state) actor?.enter(state, position);
    if (event.type === "question.closed" && recipient?.states.at(-1) === "waiting") {
      recipient.enter(recipient.states.at(-2) ?? "running", position);
    }
  }
}

/** The state that an event leaves its actor in, if it changes that. @param {SessionEvent} event */
function stateAfter({ type, status, state, to }) {
  if (type === "agent.completed") return status;
  if (type === "task.changed") return state === "leased" ? "working" : "running";
  if (type === "question.asked" && (to === "human" || to === "orchestrator")) return "waiting";
  return Object.hasOwn(STATE_AFTER, type) ? STATE_AFTER[type] : undefined;
}
