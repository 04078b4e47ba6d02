/** One session: its header, and the view that the address asks for. */
/** @import { Child, Session, Visit } from "../core/types.js" */
import { h } from "../core/dom.js";
import { dollars } from "../core/format.js";
import { call } from "../core/rpc.js";
import { t } from "../core/text.js";
import { agentsView } from "../session/agents.js";
import { openComposer } from "../session/composer.js";
import { contextView } from "../session/context.js";
import { questionList } from "../session/questions.js";
import { queuesView } from "../session/queues.js";
import { timelineView } from "../session/timeline.js";
import { button } from "../widgets/controls.js";
import { confirmThen } from "../widgets/dialog.js";
import { live } from "../widgets/live.js";
import { badge, link, pageHeader, tabs } from "../widgets/parts.js";

/** @param {Session} session */
function outline({ state, agentCount = 0, sandboxCount = 0, mailCount = 0, usage, agents }) {
  const workspaces = [...new Set(agents.flatMap((agent) => agent.workspace ?? []))].slice(0, 3);
  return { state, agentCount, sandboxCount, mailCount, usage, workspaces };
}

/** @param {string} sessionId @param {ReturnType<typeof outline>} session */
function header(sessionId, { state, agentCount, sandboxCount, mailCount, usage, workspaces }) {
  /** @type {[string, Child][]} */
  const figures = [
    [t("Agents"), agentCount.toLocaleString()],
    [t("Running sandboxes"), sandboxCount.toLocaleString()],
    [t("Mail"), mailCount.toLocaleString()],
    [t("Turns"), usage.turns > 0 && usage.turns.toLocaleString()],
    [t("Cost"), usage.cost !== undefined && dollars(usage.cost)],
    ...workspaces.map((name) => /** @type {[string, Child]} */ ([t("Workspace"), link(name, ["workspaces", name])])),
  ];
  const close = () =>
    confirmThen(t("Close session"), t("Every agent that has no result is cancelled."), () =>
      call("session.close", { sessionId }),
    );
  const shown = figures.map(([label, value]) => value && h("span", {}, `${label} `, h("strong", {}, value)));
  return pageHeader(sessionId, {
    above: [link(t("Sessions"), ["sessions"])],
    beside: badge(state),
    below: h("div", { class: "figures" }, shown),
    actions: state === "open" && [
      button(t("Close session"), close),
      button(t("Steer"), () => openComposer(sessionId), { kind: "primary", symbol: "send" }),
    ],
  });
}

/** @param {Visit} visit */
export function sessionPage({ names: [sessionId], query, signal }) {
  /** @type {[name: string, label: string, draw: () => Child][]} */
  const views = [
    ["timeline", t("Timeline"), () => timelineView(sessionId, signal)],
    ["agents", t("Agents"), () => agentsView(sessionId, signal)],
    ["context", t("Context"), () => contextView(sessionId, signal)],
    ["queues", t("Queues"), () => queuesView(sessionId, query.queue, signal)],
    ["questions", t("Questions"), () => questionList(signal, sessionId)],
  ];
  const [current, , draw] = views.find(([name]) => name === query.view) ?? views[0];
  const load = async () => outline(await call("session.get", { sessionId }));
  return [
    live(signal, load, (session) => header(sessionId, session)),
    tabs(
      views.map(([name, label]) => [name, label]),
      current,
    ),
    draw(),
  ];
}
