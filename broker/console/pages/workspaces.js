/** The list of workspaces, and the page of one. */
/** @import { Child, Visit } from "../core/types.js" */
import { h } from "../core/dom.js";
import { moment } from "../core/format.js";
import { call } from "../core/rpc.js";
import { t } from "../core/text.js";
import { button, field, toast } from "../widgets/controls.js";
import { openDialog } from "../widgets/dialog.js";
import { live } from "../widgets/live.js";
import { card, empty, link, noMatch, pageHeader, tabs } from "../widgets/parts.js";
import { Pager, table } from "../widgets/table.js";
import { changesView } from "../workspace/changes.js";
import { filesView } from "../workspace/files.js";
import { branchesView, checkpointsView } from "../workspace/history.js";

/** @param {Visit} visit */
export function workspacesPage({ signal }) {
  const pager = new Pager(20);
  const load = async () => pager.cut((await call("workspace.names")).workspaces.reverse(), (row) => row.workspace);
  const list = live(signal, load, ({ rows, total, isEmpty }) => {
    const example = h("code", {}, "shoal ws import app .");
    if (isEmpty) return empty("folder", t("No workspaces yet"), t("Import a project for agents to work on."), example);
    const found = table(rows, [
      [t("Workspace"), (row) => link(row.workspace, ["workspaces", row.workspace]), "wide"],
      [t("Created"), (row) => moment(row.createdAt)],
    ]);
    return total ? [found, pager.footer(total)] : noMatch();
  });
  return [pageHeader(t("Workspaces")), card(null, null, pager.toolbar, list)];
}

/** @param {string} workspace */
function openCheckpoint(workspace) {
  const label = h("input");
  const submit = async () => {
    await call("workspace.checkpoint", { workspace, label: label.value.trim() || undefined });
    toast(t("The checkpoint is made."));
  };
  openDialog({ title: t("New checkpoint"), verb: t("Create"), submit }, field(t("Label"), label));
}

/** @param {Visit} visit */
export function workspacePage(visit) {
  const [workspace] = visit.names;
  /** @type {[name: string, label: string, draw: (visit: Visit) => Child][]} */
  const views = [
    ["files", t("Files"), filesView],
    ["changes", t("Changes"), changesView],
    ["checkpoints", t("Checkpoints"), checkpointsView],
    ["branches", t("Branches"), branchesView],
  ];
  const [current, , draw] = views.find(([name]) => name === visit.query.view) ?? views[0];
  const actions = button(t("New checkpoint"), () => openCheckpoint(workspace), { symbol: "plus" });
  return [
    pageHeader(workspace, { above: [link(t("Workspaces"), ["workspaces"])], actions }),
    tabs(
      views.map(([name, label]) => [name, label]),
      current,
    ),
    draw(visit),
  ];
}
