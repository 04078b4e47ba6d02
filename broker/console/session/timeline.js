/** The live view of a session: a lane for each agent, the list of events, and the one that is selected. */
/** @import { SessionEvent } from "../core/types.js" */
/** @import { Lane } from "./history.js" */
import { fill, h, keepingEnd, oncePerFrame, onResize } from "../core/dom.js";
import { messageOf } from "../core/failure.js";
import { spelled } from "../core/format.js";
import { t, word } from "../core/text.js";
import { button, iconButton } from "../widgets/controls.js";
import { card, cardHeader, link, toneOf } from "../widgets/parts.js";
import { VirtualList } from "../widgets/virtual_list.js";
import { stateOf } from "./agents.js";
import { Chart, LANE_HEIGHT } from "./chart.js";
import { eventDetails, eventRow } from "./describe.js";
import { followEvents } from "./feed.js";
import { actorOf, countBelow, History } from "./history.js";
import { Player } from "./player.js";

const EVENT_HEIGHT = 30;
/** With more lanes than this, they scroll. */
const LANES_SHOWN_MAX = 9;

function legend() {
  const items = {
    busy: t("Message"),
    steer: t("Steer"),
    warn: word("question"),
    good: word("success"),
    bad: word("failure"),
  };
  return h(
    "div",
    { class: "legend" },
    ...Object.entries(items).map(([tone, label]) => h("span", {}, h("span", { class: `dot ${tone}` }), label)),
  );
}

class Timeline {
  #history = new History();
  #chart = new Chart(this.#history);
  #redraw = oncePerFrame(() => this.#draw());
  #notice = h("p", { class: "notice quiet" });
  #filter = h("div", { class: "row" });
  #details = h("section", { class: "card details" });
  #selected = -1;
  /** @type {Lane | undefined} The one whose events are listed. */
  #lane;

  /** @param {string} sessionId @param {AbortSignal} signal */
  constructor(sessionId, signal) {
    this.sessionId = sessionId;
    this.player = new Player(this.#history, () => this.#onMove(), signal);
    this.lanes = new VirtualList({
      label: t("Agents"),
      rowHeight: LANE_HEIGHT,
      signal,
      keyOf: (row) => this.#history.lanes[row].stateAfter(this.player.count),
      drawRow: (row) => this.#laneRow(this.#history.lanes[row]),
      onSelect: (row) => this.#chooseLane(this.#history.lanes[row]),
    });
    this.events = new VirtualList({
      label: t("Events"),
      rowHeight: EVENT_HEIGHT,
      signal,
      keyOf: (index) => this.#history.events[this.#positionOf(index)],
      drawRow: (index) => eventRow(this.#history.events[this.#positionOf(index)]),
      onSelect: (index) => this.#selectRow(index),
    });
    this.#history.laneFor("orchestrator");
    this.#listen(signal);
    followEvents(sessionId, signal, {
      onEvents: (events) => this.#add(events),
      onGap: (number) =>
        fill(
          this.#notice,
          t("Events up to number {number} are no longer kept. --max-events sets how many are.", { number }),
        ),
      onAgents: (agents) => agents.forEach((agent) => this.#history.laneFor(agent.name, stateOf(agent))),
    }).catch((error) => fill(this.#notice, messageOf(error)));
  }

  layOut() {
    const zoom = (/** @type {number} */ factor) => () => {
      this.#chart.zoom(factor);
      this.#redraw();
    };
    const zooms = [iconButton("minus", t("Zoom out"), zoom(0.5)), iconButton("plus", t("Zoom in"), zoom(2))];
    const lanes = h("div", { class: "lanes" }, this.lanes.element, h("div", {}, this.#chart.canvas));
    return [
      this.#notice,
      card(null, null, h("div", { class: "toolbar player" }, this.player.controls, zooms), lanes, legend()),
      h("div", { class: "events" }, card(t("Events"), this.#filter, this.events.element), this.#details),
    ];
  }

  /** @param {AbortSignal} signal */
  #listen(signal) {
    const { canvas } = this.#chart;
    const recolour = () => {
      this.#chart.forgetColours();
      this.#redraw();
    };
    addEventListener("shoal:theme", recolour, { signal });
    onResize(canvas, signal, this.#redraw);
    this.lanes.element.addEventListener("scroll", this.#redraw);
    canvas.onclick = ({ offsetX }) => this.#pick(this.#chart.positionAt(offsetX));
    canvas.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
  }

  /** @param {WheelEvent} event */
  #onWheel(event) {
    const { element } = this.lanes;
    const [across, before] = [event.shiftKey ? event.deltaX || event.deltaY : event.deltaX, element.scrollTop];
    const isAcross = event.shiftKey || Math.abs(across) > Math.abs(event.deltaY);
    if (isAcross)
      this.player.holdAt(this.player.count + Math.sign(across) * Math.ceil(Math.abs(across) / this.#chart.step));
    else element.scrollTop += event.deltaY;
    if (isAcross || element.scrollTop !== before) event.preventDefault();
  }

  /** @param {SessionEvent[]} events */
  #add(events) {
    const dropped = this.#history.add(events);
    this.player.shift(dropped);
    if (dropped) this.#select(Math.max(this.#selected - dropped, -1));
    this.#redraw();
  }

  /** @param {number} index in the list of events */
  #positionOf(index) {
    return this.#lane ? this.#lane.positions[index] : index;
  }

  /** How many rows of the list come before a position. @param {number} position */
  #indexOf(position) {
    return this.#lane ? countBelow(this.#lane.positions, position) : position;
  }

  /** @param {Lane} lane */
  #laneRow(lane) {
    const state = lane.stateAfter(this.player.count);
    const label = state !== "registered" && state && h("small", {}, word(state));
    return [h("span", { class: `dot ${toneOf(state)}` }), h("strong", { title: lane.name }, spelled(lane.name)), label];
  }

  /** @param {Lane | undefined} lane */
  #chooseLane(lane) {
    this.#lane = lane;
    const isAgent = lane && lane.name !== "human" && lane.name !== "orchestrator";
    const page =
      isAgent && link(t("Open {name}", { name: lane.name }), ["sessions", this.sessionId, "agents", lane.name]);
    fill(this.#filter, page, lane && button(t("Show all"), () => this.#chooseLane(undefined), { kind: "plain" }));
    this.#onMove();
  }

  /** @param {number} position */
  #pick(position) {
    if (position < 0 || position >= this.player.count) return this.#select(-1);
    if (this.#positionOf(this.#indexOf(position)) !== position) this.#chooseLane(undefined);
    this.#select(position);
    this.events.reveal(this.#indexOf(position));
  }

  /** Also brings its lane into view. @param {number} index in the list of events */
  #selectRow(index) {
    this.#select(index < 0 ? -1 : this.#positionOf(index));
    const event = this.#history.events[this.#selected];
    const lane = event && (this.#lane ?? this.#history.byName.get(actorOf(event) ?? ""));
    if (lane) this.lanes.reveal(lane.row);
  }

  /** @param {number} position */
  #select(position) {
    const event = this.#history.events[(this.#selected = position)];
    const close = iconButton("close", t("Close"), () => {
      this.#select(-1);
      this.events.element.focus();
    });
    fill(this.#details, event && [cardHeader(event.type, close), eventDetails(event)]);
    this.#redraw();
  }

  #onMove() {
    const count = this.#indexOf(this.player.count);
    this.#select(-1);
    this.events.update(count, -1);
    this.events.reveal(count - 1);
  }

  #draw() {
    const { count } = this.player;
    const { element } = this.lanes;
    const [selected, lane] = [this.#selected, this.#lane];
    element.style.height = `${Math.min(Math.max(this.#history.lanes.length, 3), LANES_SHOWN_MAX) * LANE_HEIGHT}px`;
    this.player.draw();
    this.lanes.update(this.#history.lanes.length, lane?.row ?? -1);
    const updateEvents = () => this.events.update(this.#indexOf(count), selected < 0 ? -1 : this.#indexOf(selected));
    if (selected < 0) keepingEnd(this.events.element, updateEvents);
    else updateEvents();
    this.#chart.draw({ count, selected, lane, scrollTop: element.scrollTop });
  }
}

/** @param {string} sessionId @param {AbortSignal} signal */
export function timelineView(sessionId, signal) {
  return new Timeline(sessionId, signal).layOut();
}
