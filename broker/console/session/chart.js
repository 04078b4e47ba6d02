/**
 * The lanes, on a canvas. Events are evenly spaced in their order, since a night's work is bursts between long
 * silences. A frame costs what is in view, whatever the size of the session.
 */
/** @import { History, Lane } from "./history.js" */
import { h } from "../core/dom.js";
import { ticks } from "../core/format.js";
import { toneOfEvent } from "./describe.js";
import { actorOf, countBelow, FINAL_STATES } from "./history.js";

export const LANE_HEIGHT = 36;
/** The same as --axis in timeline.css. */
const AXIS_HEIGHT = 28;
const [MARGIN, TICK_SPACING] = [24, 130];
/** Pixels from one event to the next. */
const [STEP_MIN, STEP_MAX] = [0.5, 48];
const COLOURS = ["busy", "steer", "warn", "good", "bad", "quiet", "line", "line-strong", "muted", "hover"];

/** @typedef {{ count: number, selected: number, lane: Lane | undefined, scrollTop: number }} Scene */

export class Chart {
  canvas = h("canvas", { "aria-hidden": "true" });
  #pen = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
  /** @type {Record<string, string>} */
  #colours = {};
  /** @type {number | undefined} Until the person zooms, it is what shows most while messages can be told apart. */
  #chosenStep;
  #first = 0;
  #scrollTop = 0;
  step = STEP_MAX;

  /** @param {History} history */
  constructor(history) {
    this.history = history;
  }

  /** @param {number} factor */
  zoom(factor) {
    this.step = this.#chosenStep = Math.min(Math.max(this.step * factor, STEP_MIN), STEP_MAX);
  }

  forgetColours() {
    this.#colours = {};
  }

  /** The position of the event nearest to a point of the canvas. @param {number} x */
  positionAt(x) {
    return Math.round((x - MARGIN) / this.step + this.#first);
  }

  /** @param {Scene} scene */
  draw({ count, selected, lane, scrollTop }) {
    const { width, height } = this.#prepare();
    const room = width - 2 * MARGIN;
    this.step = this.#chosenStep ?? Math.min(Math.max(room / this.history.events.length, 10), STEP_MAX);
    this.#first = Math.max(count - 1 - room / this.step, 0);
    if (selected >= 0 && selected < this.#first) this.#first = Math.max(selected - room / this.step / 2, 0);
    this.#scrollTop = scrollTop;
    const [start, end] = [Math.max(this.positionAt(0), 0), Math.min(this.positionAt(width) + 1, count)];
    this.#drawAxis(start, end, height);
    this.#pen.beginPath();
    this.#pen.rect(0, AXIS_HEIGHT, width, height);
    this.#pen.clip();
    const firstRow = Math.floor(scrollTop / LANE_HEIGHT);
    for (const each of this.history.lanes.slice(firstRow, firstRow + Math.ceil(height / LANE_HEIGHT) + 1)) {
      this.#drawLane(each, start, end, each === lane);
    }
    if (selected >= 0) this.#box("line-strong", this.#x(selected) - 6, 0, 12, height, 0.45);
    for (let position = start; position < end; position++) this.#drawEvent(position, lane, height);
  }

  /** Setting the size also clears the canvas and its clip. */
  #prepare() {
    const { canvas } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    this.#pen.scale(devicePixelRatio, devicePixelRatio);
    for (const name of this.#colours.line ? [] : COLOURS) {
      canvas.style.color = `var(--${name})`;
      this.#colours[name] = getComputedStyle(canvas).color;
    }
    return { width, height };
  }

  /** @param {number} position */
  #x(position) {
    return Math.round(MARGIN + (position - this.#first) * this.step);
  }

  /** @param {Lane} lane */
  #y(lane) {
    return AXIS_HEIGHT + (lane.row + 0.5) * LANE_HEIGHT - this.#scrollTop;
  }

  /** @param {string} colour @param {number} x @param {number} y @param {number} width @param {number} height */
  #box(colour, x, y, width, height, alpha = 1) {
    [this.#pen.fillStyle, this.#pen.globalAlpha] = [this.#colours[colour], alpha];
    this.#pen.fillRect(x, y, width, height);
  }

  /** @param {number} start @param {number} end @param {number} height */
  #drawAxis(start, end, height) {
    const every = Math.ceil(TICK_SPACING / this.step);
    const positions = [];
    for (let position = Math.ceil(start / every) * every; position < end; position += every) positions.push(position);
    const labels = ticks(positions.map((position) => this.history.events[position].timestamp));
    this.#pen.font = `11px ${getComputedStyle(this.canvas).fontFamily}`;
    for (const [index, position] of positions.entries()) {
      this.#box("line", this.#x(position), AXIS_HEIGHT - 6, 1, height);
      this.#pen.fillStyle = this.#colours.muted;
      this.#pen.fillText(labels[index], this.#x(position) - 20, 16);
    }
  }

  /**
   * A line for as long as it lives, and a bar while it works or waits.
   * @param {Lane} lane @param {number} start @param {number} end @param {boolean} isChosen
   */
  #drawLane(lane, start, end, isChosen) {
    const y = this.#y(lane);
    if (isChosen) this.#box("hover", 0, y - LANE_HEIGHT / 2, this.canvas.width, LANE_HEIGHT);
    for (let index = Math.max(countBelow(lane.changes, start) - 1, 0); lane.changes[index] < end; index++) {
      const state = lane.states[index];
      const left = Math.max(this.#x(lane.changes[index]), 0);
      const width =
        (lane.changes[index + 1] < end ? this.#x(lane.changes[index + 1]) : this.#x(end - 1) + MARGIN) - left;
      if (FINAL_STATES.includes(state)) continue;
      this.#box("line-strong", left, y - 0.5, width, 1);
      if (state === "working" || state === "waiting")
        this.#box(state === "working" ? "busy" : "warn", left, y - 8, width, 16, 0.18);
    }
  }

  /** @param {number} position @param {Lane | undefined} chosen @param {number} height */
  #drawEvent(position, chosen, height) {
    const { events, byName, lanes } = this.history;
    const event = events[position];
    const [actor, recipient] = [byName.get(actorOf(event) ?? ""), byName.get(event.to ?? "")];
    if (!actor) return;
    const isBroadcast = event.to === null;
    const [x, from] = [this.#x(position), this.#y(actor)];
    const ends = (isBroadcast ? [lanes[0], lanes[lanes.length - 1]] : [recipient ?? actor]).map((lane) =>
      this.#y(lane),
    );
    const [top, bottom] = [Math.max(Math.min(from, ...ends), 0), Math.min(Math.max(from, ...ends), height + 8)];
    if (top > bottom) return;
    // A message that only passes through the lanes in view is faint, or a large team would be a wall of lines.
    const isInView = [from, ...ends].some((y) => y > 0 && y < height);
    const isWanted = chosen ? chosen === actor || chosen === recipient || isBroadcast : isInView;
    const tone = toneOfEvent(event);
    this.#box(tone, x - 0.5, top, 1.5, bottom - top, isWanted ? 1 : 0.15);
    if (this.step < 4) return this.#pen.fillRect(x - 1, from - 3, 2, 6);
    for (const to of ends) if (to !== from) this.#drawArrowHead(x + 0.25, to, Math.sign(to - from));
    this.#pen.beginPath();
    this.#pen.arc(
      x + 0.25,
      from,
      event.type === "agent.completed" ? 5.5 : tone === "quiet" ? 2.5 : 3.5,
      0,
      2 * Math.PI,
    );
    this.#pen.fill();
  }

  /** @param {number} x @param {number} y @param {number} direction */
  #drawArrowHead(x, y, direction) {
    this.#pen.beginPath();
    this.#pen.moveTo(x, y + direction);
    this.#pen.lineTo(x - 4, y - 8 * direction);
    this.#pen.lineTo(x + 4, y - 8 * direction);
    this.#pen.fill();
  }
}
