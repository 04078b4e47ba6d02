/** Questions and approvals that wait for the person. */
/** @import { Question } from "../core/types.js" */
import { fill, h } from "../core/dom.js";
import { isPassing } from "../core/failure.js";
import { membersOf, moment, spelled } from "../core/format.js";
import { poll, refresh } from "../core/loops.js";
import { call, listQuestions } from "../core/rpc.js";
import { t } from "../core/text.js";
import { button, form, submitButton, toast } from "../widgets/controls.js";
import { POLL_MS } from "../widgets/live.js";
import { badge, card, empty, facts, failed, link } from "../widgets/parts.js";

const SHOWN_MAX = 100;

/** @typedef {Question & { sessionId: string }} Asked */

/** @param {Asked} question @param {string} payload */
async function reply({ sessionId, id, from }, payload) {
  await call("question.reply", { sessionId, id, payload });
  toast(t("{name} has your answer.", { name: from }));
}

/** @param {Asked} question */
function approvalBody(question) {
  const { question: text, tool, input, reason, agent, expiresAt } = membersOf(question.payload);
  const decide = (/** @type {string} */ verdict) => () => reply(question, verdict).then(refresh);
  return h(
    "div",
    { class: "body" },
    h("p", { class: "prose" }, spelled(text ?? question.payload)),
    facts([
      [t("Agent"), spelled(agent)],
      [t("Tool"), tool !== undefined && h("code", {}, spelled(tool))],
      [t("Reason"), spelled(reason)],
      [t("Expires"), (typeof expiresAt === "string" || typeof expiresAt === "number") && moment(expiresAt)],
    ]),
    input !== undefined && h("pre", { tabindex: 0 }, spelled(input)),
    h(
      "div",
      { class: "row end" },
      button(t("Deny"), decide("deny"), { kind: "danger" }),
      button(t("Approve"), decide("approve"), { kind: "primary" }),
    ),
  );
}

/** @param {Asked} question */
function questionBody(question) {
  const { payload } = question;
  const answer = h("textarea", {
    rows: 2,
    required: true,
    "aria-label": t("Your answer"),
    placeholder: t("Your answer"),
  });
  return form(
    () => reply(question, answer.value),
    typeof payload === "string"
      ? h("p", { class: "prose" }, spelled(payload))
      : h("pre", { tabindex: 0 }, spelled(payload)),
    answer,
    h("div", { class: "row end" }, submitButton(t("Answer"))),
  );
}

/** @param {Asked} question */
function questionCard(question) {
  const { sessionId, from, type, timestamp } = question;
  const title = h("span", { class: "row" }, badge(type === "approval" ? type : "question"), spelled(from));
  const origin = [link(sessionId, ["sessions", sessionId]), h("span", { class: "muted" }, moment(timestamp))];
  return card(title, origin, type === "approval" ? approvalBody(question) : questionBody(question));
}

/**
 * Cards are added and removed one by one, so that an answer being typed is not disturbed.
 * @param {AbortSignal} signal @param {string} [sessionId] without it, those of every session
 */
export function questionList(signal, sessionId) {
  const note = h("div", { class: "live" });
  const element = h("div", { class: "questions measured", tabindex: -1 }, note);
  /** @type {Map<string, HTMLElement>} */
  const cards = new Map();
  const update = async () => {
    const all = await listQuestions(sessionId);
    const open = new Map(
      all.slice(0, SHOWN_MAX).map((each) => [`${each.id} ${each.timestamp} ${each.sessionId}`, each]),
    );
    for (const [key, shown] of cards) {
      if (open.has(key)) continue;
      if (shown.contains(document.activeElement)) element.focus({ preventScroll: true });
      shown.remove();
      cards.delete(key);
    }
    for (const [key, question] of open)
      if (!cards.has(key)) cards.set(key, element.insertBefore(questionCard(question), note));
    const none = card(
      null,
      null,
      empty("check", t("Nothing waits for you"), t("When an agent asks you something, it appears here.")),
    );
    fill(
      note,
      !all.length && none,
      all.length > SHOWN_MAX && t("{count} more wait behind these.", { count: all.length - SHOWN_MAX }),
    );
  };
  poll(signal, POLL_MS, update, (error) => isPassing(error) || fill(note, failed(error)));
  return element;
}
