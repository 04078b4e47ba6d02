/** An event in a line, and its colour. */
/** @import { SessionEvent } from "../core/types.js" */
import { abridged, size } from "../core/format.js";
import { t, word } from "../core/text.js";
import { toneOf } from "../widgets/parts.js";

/** @param {SessionEvent} event */
export function toneOfEvent({ type, priority, status, state, data }) {
  if (type === "message.sent") return priority === "steer" ? "steer" : "busy";
  if (type.startsWith("question.")) return "warn";
  if (type === "agent.completed") return toneOf(status ?? "");
  if (type === "task.changed" && state === "done") return "good";
  const isTrouble = state === "failed" || data?.isError || data?.error || /\.(parked|damaged|restarted)$/.test(type);
  return isTrouble ? "bad" : "quiet";
}

/** @param {SessionEvent} event @returns {unknown[]} */
function particularsOf(event) {
  const { type, data, key, state, status, reason } = event;
  if (type === "turn.text" || type === "turn.warning" || type === "turn.tool_result") return [data?.text];
  if (type === "turn.tool_call") return [data?.tool, data?.input];
  if (type.startsWith("task.")) return [event.queue, key ?? `#${event.id}`, state && word(state), event.outcome];
  if (type.startsWith("agent."))
    return [status && word(status), event.summary || (reason && word(reason)), event.provider];
  return [event.messageType, event.topic, event.queue, key, event.payload, event.value, event.failure, reason, data];
}

/** @param {SessionEvent} event */
export function describe(event) {
  const omission = event.omittedBytes && t("{size} left out", { size: size(event.omittedBytes) });
  const given = [...particularsOf(event), omission].filter(
    (part) => part !== undefined && part !== null && part !== "",
  );
  return given.map(abridged).join(" · ");
}
