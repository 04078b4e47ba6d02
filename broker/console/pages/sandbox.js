/** One container: its facts, then its query box and log, or its terminal. */
/** @import { Container, Visit } from "../core/types.js" */
import { h } from "../core/dom.js";
import { duration, moment } from "../core/format.js";
import { allSkills, containerPath, get } from "../core/rest.js";
import { t, word } from "../core/text.js";
import { sandboxLog } from "../session/output.js";
import { terminalCard } from "../terminal/card.js";
import { button } from "../widgets/controls.js";
import { live } from "../widgets/live.js";
import { badge, card, facts, link, pageHeader, tabs } from "../widgets/parts.js";
import { queryCard } from "./query.js";
import { confirmDelete, titleOf } from "./sandboxes.js";

/** @param {string} id */
async function load(id) {
  /** @type {Container} */
  const container = await get(containerPath(id));
  /** @type {string[]} */
  const skillIds = JSON.parse(container.skill_ids);
  const known = skillIds.length ? await allSkills() : [];
  const names = skillIds.map((skillId) => known.find((skill) => skill.id === skillId)?.name ?? skillId);
  return { container, skills: [...names, ...JSON.parse(container.skill_repos)] };
}

/** @param {{ container: Container, skills: string[] }} loaded */
function header({ container, skills }) {
  const { progress, current_step: step } = container;
  const actions = button(t("Delete"), () => confirmDelete(container, ["sandboxes"]), {
    kind: "danger",
    symbol: "trash",
  });
  const details = facts([
    [t("Created"), moment(container.created_at)],
    [t("Last activity"), moment(container.last_activity)],
    [t("Cores"), container.cpu_limit],
    [t("Memory"), container.memory_limit],
    [t("Idle timeout"), duration(1000 * container.idle_timeout)],
    [t("Lifetime"), duration(1000 * container.max_lifetime)],
    [t("Skills"), skills.join(", ")],
    [t("Reason"), container.reason && word(container.reason)],
    [t("Progress"), Boolean(progress) && [h("progress", { value: progress ?? 0 }), " ", step]],
  ]);
  const above = [link(t("Sandboxes"), ["sandboxes"]), container.id];
  return [
    pageHeader(titleOf(container), { above, beside: badge(container.status), actions }),
    card(null, null, details, container.summary && h("p", { class: "prose summary" }, container.summary)),
  ];
}

/** @param {Visit} visit */
export function sandboxPage({ names: [id], query, signal }) {
  const isTerminal = query.view === "terminal";
  const sandbox = { name: `agent-${id}` };
  return [
    live(signal, () => load(id), header),
    tabs(
      [
        ["activity", t("Query and logs")],
        ["terminal", t("Terminal")],
      ],
      isTerminal ? "terminal" : "activity",
    ),
    isTerminal
      ? terminalCard(sandbox, signal)
      : h("div", { class: "halves" }, queryCard(id, signal), sandboxLog(sandbox, signal)),
  ];
}
