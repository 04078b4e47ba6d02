/** The query box: a conversation with Claude Code in a container. */
/** @import { Block, Child, QueryMessage } from "../core/types.js" */
import { append, fill, h, keepingEnd } from "../core/dom.js";
import { Failure } from "../core/failure.js";
import { abridged, dollars, duration, spelled } from "../core/format.js";
import { containerPath, request, serverEvents } from "../core/rest.js";
import { t, word } from "../core/text.js";
import { button, form, submitButton } from "../widgets/controls.js";
import { card } from "../widgets/parts.js";

/** @param {string} label @param {unknown} value */
function aside(label, value) {
  const summary = h("summary", {}, h("strong", {}, label), " ", abridged(value));
  return h("details", {}, summary, h("pre", {}, spelled(value)));
}

/** AgentBox's blocks are told apart by their members. @param {Block} block */
function blockView({ text, thinking, name, input, content }) {
  if (text !== undefined) return h("p", { class: "prose" }, text);
  if (thinking !== undefined) return aside(t("Thinking"), thinking);
  return name ? aside(name, input) : aside(t("Result"), content);
}

/** @param {QueryMessage} result */
function resultView({ is_error, result, subtype = "", num_turns = 0, duration_ms = 0, total_cost_usd }) {
  const figures = [t("Turns: {count}", { count: num_turns }), duration(duration_ms)];
  if (total_cost_usd !== undefined) figures.push(dollars(total_cost_usd));
  return [is_error && h("p", { class: "notice bad" }, result || word(subtype)), h("small", {}, figures.join(" · "))];
}

class Transcript {
  element = h("div", { class: "transcript", role: "log", tabindex: 0, "aria-label": t("Conversation") });
  /** @type {string | undefined} What the next query resumes. */
  conversationId;
  /** Text that is still being written. The whole message replaces it. */
  #draft = h("p", { class: "prose" });

  constructor() {
    this.element.dataset.empty = t("Ask Claude Code to do something in this sandbox.");
  }

  /** @param {Child} content */
  add(content) {
    this.#draft = h("p", { class: "prose" });
    keepingEnd(this.element, () => append(this.element, content));
  }

  clear() {
    this.conversationId = undefined;
    fill(this.element);
  }

  /** @param {string | undefined} name @param {QueryMessage} data */
  take(name, data) {
    const { message, event } = data;
    if (event?.delta?.text) this.#extendDraft(event.delta.text);
    if (typeof message === "object" && Array.isArray(message.content)) {
      this.#draft.remove();
      this.add(message.content.map(blockView));
    }
    if (name === "error") this.add(h("p", { class: "notice bad" }, spelled(message)));
    if (name === "result") this.add(resultView(data));
    if (name === "result") this.conversationId = data.session_id;
  }

  /** @param {string} text */
  #extendDraft(text) {
    keepingEnd(this.element, () => this.element.appendChild(this.#draft).append(text));
  }
}

/** @param {Response} response @param {Transcript} transcript @param {AbortSignal} signal */
async function relay(response, transcript, signal) {
  let hasEnded = false;
  try {
    for await (const { name, data } of serverEvents(response)) {
      transcript.take(name, data);
      hasEnded ||= name === "result" || name === "error";
    }
  } catch {
    // A stream that broke is told of below, as is one that ended early.
  }
  if (signal.aborted) transcript.add(h("small", {}, t("Stopped.")));
  else if (!hasEnded) throw new Failure(t("The connection was lost before the answer ended."));
}

/** @param {string} id @param {AbortSignal} signal */
export function queryCard(id, signal) {
  const transcript = new Transcript();
  const prompt = h("textarea", { rows: 2, required: true, "aria-label": t("Prompt"), placeholder: t("Prompt") });
  const model = h("input", { "aria-label": t("Model"), placeholder: t("Model") });
  const turns = h("input", { type: "number", min: 1, "aria-label": t("Turn limit"), placeholder: t("Turn limit") });
  let running = new AbortController();
  const send = async () => {
    running = new AbortController();
    const stopped = AbortSignal.any([signal, running.signal]);
    const limits = { model: model.value.trim() || undefined, max_turns: Number(turns.value) || undefined };
    const options = { ...limits, resume: transcript.conversationId, include_partial_messages: true };
    const response = await request("POST", `${containerPath(id)}/query`, { prompt: prompt.value, options }, stopped);
    transcript.add(h("p", { class: "prose asked" }, prompt.value));
    prompt.value = "";
    await relay(response, transcript, stopped);
  };
  const stop = button(t("Stop"), () => running.abort());
  stop.classList.add("while-busy");
  const settings = h("div", { class: "row query-options" }, model, turns, stop, submitButton(t("Send")));
  const restart = button(t("New conversation"), () => transcript.clear(), { kind: "plain" });
  return card(t("Query"), restart, transcript.element, form(send, prompt, settings));
}
