/** The form that creates a container. */
/** @import { Skill, Visit } from "../core/types.js" */
import { addressOf, go } from "../core/address.js";
import { h } from "../core/dom.js";
import { Failure } from "../core/failure.js";
import { allSkills, get, request } from "../core/rest.js";
import { t } from "../core/text.js";
import { choice, field, form, submitButton } from "../widgets/controls.js";
import { live } from "../widgets/live.js";
import { link, pageHeader } from "../widgets/parts.js";

/** @param {string} text */
function linesOf(text) {
  return text.split("\n").flatMap((line) => line.trim() || []);
}

/** As in a .env file. The error names a line by its number, since its text may be a secret. @param {string} text */
function environmentOf(text) {
  const pairs = text.split("\n").flatMap((line, index) => {
    if (/^\s*(#|$)/.test(line)) return [];
    const [, name, , value] = /^\s*(?:export\s+)?([^\s=]+)\s*=\s*(["']?)(.*)\2$/.exec(line.trimEnd()) ?? [];
    if (!name) throw new Failure(t("Line {number} of the environment is not NAME=value.", { number: index + 1 }));
    return [[name, value]];
  });
  return Object.fromEntries(pairs);
}

/** @param {Skill[]} skills */
function skillChoices(skills) {
  if (!skills.length) return h("small", {}, link(t("No skills yet"), ["skills"]));
  const boxes = skills.map(({ id, name }) =>
    choice(name, h("input", { type: "checkbox", name: "skill_ids", value: id })),
  );
  return h("div", { class: "row" }, boxes);
}

/** @param {FormData} entered */
function bodyOf(entered) {
  const text = (/** @type {string} */ name) => String(entered.get(name)).trim();
  return {
    task: text("task"),
    skill_ids: entered.getAll("skill_ids"),
    skill_repos: linesOf(text("skill_repos")),
    env: environmentOf(String(entered.get("env"))),
    cpu_limit: text("cpu_limit") || undefined,
    memory_limit: text("memory_limit") || undefined,
    idle_timeout: Number(text("idle_timeout")) || undefined,
    max_lifetime: Number(text("max_lifetime")) || undefined,
  };
}

function limitFields() {
  return h(
    "div",
    { class: "fields" },
    field(t("Cores"), h("input", { name: "cpu_limit", placeholder: "2", inputmode: "decimal" })),
    field(t("Memory"), h("input", { name: "memory_limit", placeholder: "4Gi" })),
    field(t("Idle timeout (s)"), h("input", { name: "idle_timeout", type: "number", min: 1, placeholder: "300" })),
    field(t("Lifetime (s)"), h("input", { name: "max_lifetime", type: "number", min: 1, placeholder: "3600" })),
  );
}

/** @param {{ agent_image_ready: boolean, model_key_configured: boolean }} setup */
function setupNotices({ agent_image_ready: hasProgram, model_key_configured: hasKey }) {
  return [
    !hasProgram && t("New sandboxes need Claude Code: put `claude` on the broker's PATH, or set AGENT_IMAGE."),
    !hasKey && t("The broker has no key for the model. Give one below as ANTHROPIC_API_KEY, or queries will fail."),
  ].map((text) => text && h("p", { class: "notice warn measured" }, text));
}

/** @param {Visit} visit */
export function newSandboxPage({ signal }) {
  const create = async () => {
    const { id } = await (await request("POST", "api/containers", bodyOf(new FormData(content)))).json();
    if (!signal.aborted) go(["sandboxes", id]);
  };
  const code = { class: "mono", rows: 2, spellcheck: "false" };
  const cancel = h("a", { class: "button", href: addressOf(["sandboxes"]) }, t("Cancel"));
  const content = form(
    create,
    field(
      t("Task"),
      h("textarea", { name: "task", rows: 2, required: true }),
      t("What it is for. This is a label, and not a prompt."),
    ),
    h("fieldset", {}, h("legend", {}, t("Skills")), live(signal, allSkills, skillChoices, Infinity)),
    field(t("Skill repositories"), h("textarea", { name: "skill_repos", ...code }), t("One git URL on each line.")),
    limitFields(),
    field(t("Environment"), h("textarea", { name: "env", ...code }), t("One NAME=value on each line.")),
    h("div", { class: "row end" }, cancel, submitButton(t("Create"))),
  );
  const above = [link(t("Sandboxes"), ["sandboxes"])];
  return [
    pageHeader(t("New sandbox"), { above }),
    live(signal, () => get("api/setup/status"), setupNotices, Infinity),
    h("div", { class: "card measured" }, content),
  ];
}
