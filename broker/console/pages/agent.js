/** An agent of a session, or a sandbox that was made outside the console: its facts, output and terminal. */
/** @import { Agent, Sandbox, SandboxAddress, Visit } from "../core/types.js" */
import { addressOf } from "../core/address.js";
import { h } from "../core/dom.js";
import { Failure } from "../core/failure.js";
import { dollars, duration, moment, spelled } from "../core/format.js";
import { call } from "../core/rpc.js";
import { t, word } from "../core/text.js";
import { listAgents, stateOf } from "../session/agents.js";
import { openComposer } from "../session/composer.js";
import { sandboxLog } from "../session/output.js";
import { terminalCard } from "../terminal/card.js";
import { button } from "../widgets/controls.js";
import { confirmThen } from "../widgets/dialog.js";
import { live } from "../widgets/live.js";

import { badge, card, facts, link, pageHeader, tabs } from "../widgets/parts.js";
import { branchDiff } from "../workspace/history.js";

/** @param {SandboxAddress} sandbox */
function killButton(sandbox) {
  const consequence = t("{name} is ended at once, with any agents that it started.", { name: sandbox.name });
  return button(t("Kill"), () => confirmThen(t("Kill"), consequence, () => call("sandbox.kill", sandbox)), {
    kind: "danger",
  });
}

/** @param {Agent} agent */
function agentFacts({ provider, parent, joinedAt, ageMs, mail, parked, usage, completion }) {
  return facts([
    [t("Provider"), provider],
    [t("Parent"), parent],
    [t("Created"), moment(joinedAt)],
    [t("Time"), duration(ageMs)],
    [t("Mail"), mail],
    [t("Parked"), parked || null],
    [t("Turns"), usage?.turns],
    [t("Tokens"), usage && (usage.inputTokens + usage.outputTokens).toLocaleString()],
    [t("Cost"), usage && dollars(usage.cost)],
    [t("Reason"), completion && word(completion.reason)],
  ]);
}

/** @param {string} sessionId @param {Agent} agent */
function agentHeader(sessionId, agent) {
  const { name, workspace, branch, provider, completion } = agent;
  const changes = workspace && branch && addressOf(["workspaces", workspace], branchDiff(branch));
  const actions = [
    changes && h("a", { class: "button", href: changes }, t("View changes")),
    agent.state !== "ended" && [
      provider && killButton({ sessionId, name }),
      button(t("Steer"), () => openComposer(sessionId, name), { kind: "primary", symbol: "send" }),
    ],
  ];
  const above = [link(t("Sessions"), ["sessions"]), link(sessionId, ["sessions", sessionId], { view: "agents" })];
  return [
    pageHeader(name, { above, beside: badge(stateOf(agent)), actions }),
    card(
      null,
      null,
      agentFacts(agent),
      completion?.summary && h("p", { class: "prose summary" }, spelled(completion.summary)),
    ),
  ];
}

/** @param {SandboxAddress} sandbox @param {Visit} visit */
function sandboxViews(sandbox, { query, signal }) {
  const isTerminal = query.view === "terminal";
  return [
    tabs(
      [
        ["logs", t("Logs")],
        ["terminal", t("Terminal")],
      ],
      isTerminal ? "terminal" : "logs",
    ),
    isTerminal ? terminalCard(sandbox, signal) : sandboxLog(sandbox, signal),
  ];
}

/** @param {Visit} visit */
export function agentPage(visit) {
  const [sessionId, name] = visit.names;
  const load = async () => {
    const agent = (await listAgents(sessionId)).find((each) => each.name === name);
    if (agent) return agent;
    throw new Failure(t("The session has no agent {name}.", { name }), { reason: "not_found" });
  };
  return [live(visit.signal, load, (agent) => agentHeader(sessionId, agent)), sandboxViews({ sessionId, name }, visit)];
}

/** @param {Sandbox} sandbox */
function standaloneHeader({ name, state, provider, createdAt, expiresAt, reason }) {
  const above = [link(t("Sandboxes"), ["sandboxes"])];
  const details = facts([
    [t("Provider"), provider],
    [t("Created"), moment(createdAt)],
    [t("Expires"), expiresAt && moment(expiresAt)],
    [t("Reason"), reason && word(reason)],
  ]);
  return [
    pageHeader(name, { above, beside: badge(state), actions: !reason && killButton({ name }) }),
    card(null, null, details),
  ];
}

/** @param {Visit} visit */
export function standalonePage(visit) {
  const [name] = visit.names;
  return [live(visit.signal, () => call("sandbox.get", { name }), standaloneHeader), sandboxViews({ name }, visit)];
}
