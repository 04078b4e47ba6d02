/** A workspace's checkpoints, and the branches that sandboxes have worked on. */
/** @import { Branch, Checkpoint, Visit } from "../core/types.js" */
import { h } from "../core/dom.js";
import { moment } from "../core/format.js";
import { call } from "../core/rpc.js";
import { t } from "../core/text.js";
import { button, toast } from "../widgets/controls.js";
import { confirmThen } from "../widgets/dialog.js";
import { live } from "../widgets/live.js";
import { badge, card, empty, link, noMatch } from "../widgets/parts.js";
import { Pager, table } from "../widgets/table.js";

/** The newest first. @param {string} workspace @param {"checkpoints" | "branches"} kind */
async function listAll(workspace, kind) {
  const rows = [];
  /** @type {number | undefined} */
  let offset;
  do {
    const page = await call("workspace.query", { workspace, kind, offset });
    rows.push(...page.rows);
    offset = page.nextOffset;
  } while (offset);
  return rows.reverse();
}

/** @param {string} workspace */
export const listCheckpoints = (workspace) => /** @type {Promise<Checkpoint[]>} */ (listAll(workspace, "checkpoints"));

/** @param {string} workspace */
const listBranches = (workspace) => /** @type {Promise<Branch[]>} */ (listAll(workspace, "branches"));

/** The query of the page that shows what was done on a branch, or what is left to merge. @param {string} branch */
export function branchDiff(branch, isUnmerged = false) {
  return { view: "changes", from: `${isUnmerged ? "base" : "start"}:${branch}`, to: `branch:${branch}` };
}

/** @param {string} workspace @param {Checkpoint} checkpoint */
function checkpointActions(workspace, { ref, label, id }) {
  const consequence = t("The files go back to {name}. What is there now is kept as a checkpoint.", {
    name: label ?? id,
  });
  const rollBack = () => call("workspace.rollback", { workspace, ref }).then(() => toast(t("Rolled back.")));
  return [
    link(t("Changes since"), ["workspaces", workspace], { view: "changes", from: ref }),
    button(t("Roll back"), () => confirmThen(t("Roll back"), consequence, rollBack), { kind: "plain" }),
  ];
}

/** @param {Visit} visit */
export function checkpointsView({ names: [workspace], signal }) {
  const pager = new Pager(20);
  const load = async () => pager.cut(await listCheckpoints(workspace), (row) => `${row.label ?? ""} ${row.id}`);
  const list = live(signal, load, ({ rows, total, isEmpty }) => {
    if (isEmpty)
      return empty("folder", t("No checkpoints yet"), t("One is made before and after each sandbox's work."));
    const found = table(rows, [
      [t("Label"), (row) => link(row.label ?? row.id, ["workspaces", workspace], { ref: row.ref }), "wide"],
      [t("ID"), (row) => h("code", {}, row.id), "minor"],
      [t("Created"), (row) => moment(row.createdAt), "minor"],
      ["", (row) => checkpointActions(workspace, row), "actions"],
    ]);
    return total ? [found, pager.footer(total)] : noMatch();
  });
  return card(null, null, pager.toolbar, list);
}

/** @param {Visit} visit */
export function branchesView({ names: [workspace], signal }) {
  const pager = new Pager(20);
  const load = async () => pager.cut(await listBranches(workspace), (row) => row.branch);
  const list = live(signal, load, ({ rows, total, isEmpty }) => {
    if (isEmpty) return empty("folder", t("No branches yet"), t("Each sandbox that has this workspace works on one."));
    const found = table(rows, [
      [
        t("Branch"),
        (row) => link(row.branch, ["workspaces", workspace], branchDiff(row.branch, row.state === "unmerged")),
        "wide",
      ],
      [t("State"), (row) => badge(row.state)],
      [t("Conflicts"), (row) => row.conflictCount, "number"],
    ]);
    return total ? [found, pager.footer(total)] : noMatch();
  });
  return card(null, null, pager.toolbar, list);
}
