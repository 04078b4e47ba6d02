/** How an event reads: its colour, its row in a list, and its details. */
/** @import { SessionEvent } from "../core/types.js" */
import { h } from "../core/dom.js";
import { abridged, clock, dollars, membersOf, size, spelled } from "../core/format.js";
import { t, word } from "../core/text.js";
import { facts, toneOf } from "../widgets/parts.js";
import { actorOf } from "./history.js";

const FACT_LENGTH_MAX = 48;

/** @param {SessionEvent} event */
export function toneOfEvent({ type, priority, status, state, data }) {
  if (type === "message.sent") return priority === "steer" ? "steer" : "busy";
  if (type.startsWith("question.")) return "warn";
  if (type === "agent.completed") return toneOf(status ?? "");
  if (type === "task.changed" && state === "done") return "good";
  const isTrouble = state === "failed" || data?.isError || data?.error || /\.(parked|damaged|restarted)$/.test(type);
  return isTrouble ? "bad" : "quiet";
}

/** An object without its punctuation. @param {unknown} value */
function unpacked(value) {
  if (typeof value !== "object" || !value || Array.isArray(value)) return [value];
  return Object.entries(value).map(([name, member]) => `${name}: ${spelled(member, 0)}`);
}

/** @param {Record<string, unknown>} usage */
function usageOf({ inputTokens, outputTokens, cost }) {
  const count = Number(inputTokens) + Number(outputTokens);
  return [t("{count} tokens", { count }), typeof cost === "number" ? dollars(cost) : undefined];
}

/** @param {SessionEvent} event @returns {unknown[]} */
function particularsOf(event) {
  const { type, data, key, state, status, reason } = event;
  if (type === "turn.text" || type === "turn.warning" || type === "turn.tool_result") return [data?.text];
  if (type === "turn.tool_call") return [data?.tool, ...unpacked(data?.input)];
  if (type === "turn.usage") return usageOf(membersOf(data));
  if (type.startsWith("task.")) return [event.queue, key ?? `#${event.id}`, state && word(state), event.outcome];
  if (type.startsWith("agent."))
    return [status && word(status), event.summary || (reason && word(reason)), event.provider];
  return [
    event.messageType,
    event.topic,
    event.queue,
    key,
    event.value,
    event.failure,
    reason,
    ...unpacked(event.payload ?? data),
  ];
}

/** What it says beyond its type and who did it. @param {SessionEvent} event */
export function describe(event) {
  const omission = event.omittedBytes && t("{size} left out", { size: size(event.omittedBytes) });
  const given = [...particularsOf(event), omission].filter(
    (part) => part !== undefined && part !== null && part !== "",
  );
  return given.map((part) => spelled(part, 0)).join(" · ");
}

/** @param {SessionEvent} event */
export function eventRow(event) {
  const recipient = event.to === null ? t("Everyone") : event.to;
  return [
    h("time", {}, clock(event.timestamp)),
    h("span", { class: `dot ${toneOfEvent(event)}` }),
    h("code", {}, event.type),
    h("strong", {}, spelled(actorOf(event)), recipient && ` → ${spelled(recipient)}`),
    h("span", { class: "muted" }, abridged(describe(event))),
  ];
}

/** Every member, by its name in the protocol. Long ones come last. @param {SessionEvent} event */
export function eventDetails(event) {
  const { data, ...rest } = event;
  const members = [
    ...Object.entries(rest),
    ...(data?.constructor === Object ? Object.entries(data) : [["data", data]]),
  ];
  const texts = members.flatMap(([name, value]) =>
    name === "type" ? [] : { name: String(name), text: spelled(value) },
  );
  const isLong = (/** @type {string} */ text) => text.length > FACT_LENGTH_MAX || text.includes("\n");
  return h(
    "div",
    { class: "body", tabindex: 0 },
    facts(texts.map(({ name, text }) => [name, !isLong(text) && text])),
    texts.map(({ name, text }) => isLong(text) && h("div", {}, h("small", {}, name), h("pre", {}, text))),
  );
}
