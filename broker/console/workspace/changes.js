/** The difference between two refs of a workspace. */
/** @import { Change, Checkpoint, Visit } from "../core/types.js" */
import { go } from "../core/address.js";
import { h } from "../core/dom.js";
import { reasonOf } from "../core/failure.js";
import { spelled } from "../core/format.js";
import { call } from "../core/rpc.js";
import { t } from "../core/text.js";
import { button, select } from "../widgets/controls.js";
import { live } from "../widgets/live.js";
import { badge, card, empty, link } from "../widgets/parts.js";
import { listCheckpoints } from "./history.js";

const FILES_AT_ONCE = 50;
/** A longer patch is drawn only when it is opened. */
const OPEN_LINES_MAX = 400;

/** @typedef {{ kind: string, before?: number, after?: number, text: string }} PatchLine */

/** A patch's lines from its first hunk on, numbered. @param {string} patch @returns {PatchLine[]} */
function parsePatch(patch) {
  const lines = patch.replace(/\n$/, "").split("\n");
  const start = lines.findIndex((line) => line.startsWith("@@ "));
  let [before, after] = [0, 0];
  return lines.slice(Math.max(start, 1)).map((text) => {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(text);
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])];
    if (text[0] === "+") return { kind: "added", after: after++, text };
    if (text[0] === "-") return { kind: "removed", before: before++, text };
    return text[0] === " " ? { kind: "same", before: before++, after: after++, text } : { kind: "note", text };
  });
}

/** @param {PatchLine} line */
function lineView({ kind, before, after, text }) {
  return h("div", { class: kind }, h("i", {}, before), h("i", {}, after), h("span", {}, spelled(text)));
}

/** @param {Change} change */
function changeView({ path, kind, patch = "" }) {
  const lines = parsePatch(patch);
  const countOf = (/** @type {string} */ wanted) => lines.filter((line) => line.kind === wanted).length;
  const tally = [
    h("span", { class: "tally good" }, `+${countOf("added")}`),
    h("span", { class: "tally bad" }, `−${countOf("removed")}`),
  ];
  const summary = h("summary", {}, h("code", {}, spelled(path.slice(1))), tally, badge(kind));
  const element = h("details", { class: "card change", open: lines.length <= OPEN_LINES_MAX }, summary);
  element.addEventListener("toggle", () => element.append(h("div", { class: "patch" }, lines.map(lineView))), {
    once: true,
  });
  return element;
}

/** @param {string} workspace @param {Checkpoint[]} checkpoints @param {string} from @param {string} to */
function chooser(workspace, checkpoints, from, to) {
  const labels = new Map([
    ["current", t("Current files")],
    ["imported", t("The import")],
  ]);
  for (const { ref, label, id } of checkpoints) labels.set(ref, label ?? id);
  for (const ref of [from, to]) labels.set(ref, labels.get(ref) ?? ref);
  const [older, newer] = [select(t("From"), [...labels], from), select(t("To"), [...labels], to)];
  const compare = () => go(["workspaces", workspace], { view: "changes", from: older.value, to: newer.value });
  return h("div", { class: "row" }, older, "→", newer, button(t("Compare"), compare));
}

/** Without `from`, since the import, or else the first checkpoint. @param {string} workspace @param {Visit["query"]} query */
async function load(workspace, { from: wanted, to = "current", start }) {
  const checkpoints = await listCheckpoints(workspace);
  const since = async (/** @type {string} */ from) => {
    const page = await call("workspace.diff", { workspace, from, to, start, patch: true, limit: FILES_AT_ONCE });
    return { checkpoints, from, to, ...page };
  };
  return since(wanted ?? "imported").catch((error) => {
    if (wanted || reasonOf(error) !== "not_found") throw error;
    return since(checkpoints.at(-1)?.ref ?? "current");
  });
}

/** @param {Visit} visit */
export function changesView({ names: [workspace], query, signal }) {
  const draw = (/** @type {Awaited<ReturnType<typeof load>>} */ { checkpoints, from, to, entries, next }) => [
    chooser(workspace, checkpoints, from, to),
    entries.length
      ? entries.map(changeView)
      : card(
          null,
          null,
          empty(
            "check",
            t("No changes"),
            to.startsWith("branch:")
              ? t("A running sandbox's work is here once it has been saved.")
              : t("The two sides have the same files."),
          ),
        ),
    next && link(t("Next"), ["workspaces", workspace], { view: "changes", from, to, start: next }),
  ];
  return live(signal, () => load(workspace, query), draw, Infinity);
}
