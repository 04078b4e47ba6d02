/** The table of a session's agents. */
/** @import { Agent } from "../core/types.js" */
import { h } from "../core/dom.js";
import { abridged, dollars, duration } from "../core/format.js";
import { call } from "../core/rpc.js";
import { t, word } from "../core/text.js";
import { live } from "../widgets/live.js";
import { badge, card, empty, link, noMatch } from "../widgets/parts.js";
import { Pager, table } from "../widgets/table.js";

const MINUTE_MS = 60000;

/** Its result, once it has one. @param {Agent} agent */
export function stateOf(agent) {
  return agent.completion?.status ?? agent.state;
}

/** Their clocks are as coarse as they are shown, so that a page is not drawn again at each poll. @param {string} sessionId */
export async function listAgents(sessionId) {
  const { agents } = await call("session.get", { sessionId });
  const coarse = (/** @type {number} */ age) => (age < MINUTE_MS ? age : age - (age % MINUTE_MS));
  return agents.map((agent) => ({ ...agent, ageMs: coarse(agent.ageMs), oldestUnseenMs: undefined }));
}

/** @param {string} sessionId @param {Agent[]} agents */
function agentTable(sessionId, agents) {
  const outcome = (/** @type {Agent} */ { completion }) =>
    completion && (abridged(completion.summary) || word(completion.reason));
  return table(agents, [
    [t("Name"), ({ name }) => link(name, ["sessions", sessionId, "agents", name]), "name"],
    [t("State"), (agent) => badge(stateOf(agent))],
    [t("Result"), (agent) => h("span", { class: "muted" }, outcome(agent)), "wide"],
    [t("Mail"), (agent) => agent.mail, "number minor"],
    [t("Turns"), (agent) => agent.usage?.turns ?? "–", "number minor"],
    [t("Cost"), (agent) => dollars(agent.usage?.cost), "number minor"],
    [t("Time"), (agent) => duration(agent.ageMs), "number minor"],
  ]);
}

/** @param {string} sessionId @param {AbortSignal} signal */
export function agentsView(sessionId, signal) {
  const pager = new Pager(50);
  const load = async () => pager.cut(await listAgents(sessionId), (agent) => `${agent.name} ${word(stateOf(agent))}`);
  const list = live(signal, load, ({ rows, total, isEmpty }) => {
    if (isEmpty) return empty("sessions", t("No agents yet"), h("code", {}, "shoal spawn NAME -- COMMAND"));
    return total ? [agentTable(sessionId, rows), pager.footer(total)] : noMatch();
  });
  return card(null, null, pager.toolbar, list);
}
