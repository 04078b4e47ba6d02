/** AgentBox's containers, and below them any other standalone sandbox. */
/** @import { Container, Visit } from "../core/types.js" */
import { addressOf, go } from "../core/address.js";
import { h } from "../core/dom.js";
import { abridged, moment } from "../core/format.js";
import { containerPath, listContainers, request } from "../core/rest.js";
import { call } from "../core/rpc.js";
import { t, word } from "../core/text.js";
import { iconButton, select } from "../widgets/controls.js";
import { confirmThen } from "../widgets/dialog.js";
import { icon } from "../widgets/icons.js";
import { live } from "../widgets/live.js";
import { badge, card, empty, link, noMatch, pageHeader } from "../widgets/parts.js";
import { Pager, table } from "../widgets/table.js";

export const STATUSES = ["Creating", "Running", "Idle", "Stopping", "Stopped", "Failed"];
const CONTAINER_NAME = /^agent-[\da-f-]{36}$/;

export function noSandboxes() {
  return empty("sandboxes", t("No sandboxes yet"), link(t("Create one, and send it a query."), ["sandboxes", "new"]));
}

/** @param {Container} container */
export function titleOf({ task, id }) {
  return abridged(task).trim() || id;
}

/** @param {Container} container @param {string[]} [pathAfterwards] */
export function confirmDelete(container, pathAfterwards) {
  confirmThen(t("Delete"), t("“{name}” is ended, and its files are lost.", { name: titleOf(container) }), async () => {
    await request("DELETE", containerPath(container.id));
    if (pathAfterwards) go(pathAfterwards);
  });
}

/** @param {Container[]} containers */
export function containerTable(containers) {
  return table(containers, [
    [t("Task"), (row) => link(titleOf(row), ["sandboxes", row.id]), "wide"],
    [t("State"), (row) => badge(row.status)],
    [t("ID"), (row) => h("code", {}, row.id.slice(0, 8)), "minor"],
    [t("Created"), (row) => moment(row.created_at), "minor"],
    [t("Last activity"), (row) => moment(row.last_activity), "minor"],
    ["", (row) => iconButton("trash", t("Delete {name}", { name: titleOf(row) }), () => confirmDelete(row)), "actions"],
  ]);
}

/** @param {AbortSignal} signal @param {string | undefined} wantedStatus */
function containerCard(signal, wantedStatus) {
  const statuses = STATUSES.map((name) => /** @type {[string, string]} */ ([name, word(name)]));
  const status = select(t("State"), [["", t("All states")], ...statuses], wantedStatus);
  const order = select(t("Order"), [
    ["created_at desc", t("Newest first")],
    ["created_at asc", t("Oldest first")],
    ["last_activity desc", t("Last activity")],
    ["task asc", t("Task")],
    ["status asc", t("State")],
  ]);
  const pager = new Pager(20, status, order);
  const load = async () => {
    const [sort_by, sort_order] = order.value.split(" ");
    const filter = { search: pager.search.value.trim(), status: status.value };
    const listing = await listContainers({ ...filter, sort_by, sort_order, page: pager.page, per_page: pager.size });
    return { ...listing, isFiltered: Boolean(filter.search || filter.status) };
  };
  const list = live(signal, load, ({ data, total, isFiltered }) =>
    total ? [containerTable(data), pager.footer(total)] : isFiltered ? noMatch() : noSandboxes(),
  );
  return card(null, null, pager.toolbar, list);
}

/** @param {AbortSignal} signal */
function othersCard(signal) {
  const pager = new Pager(20);
  const load = async () => {
    const others = (await call("sandbox.list")).sandboxes.filter(({ name }) => !CONTAINER_NAME.test(name));
    return pager.cut(others.reverse(), ({ name }) => name);
  };
  return live(signal, load, ({ rows, total }) => {
    const list = table(rows, [
      [t("Name"), (row) => link(row.name, ["sandboxes", "named", row.name]), "wide"],
      [t("State"), (row) => badge(row.state)],
      [t("Provider"), (row) => row.provider, "minor"],
      [t("Created"), (row) => moment(row.createdAt), "minor"],
    ]);
    return total > 0 && card(t("Other sandboxes"), null, list, pager.footer(total));
  });
}

/** @param {Visit} visit */
export function sandboxesPage({ query, signal }) {
  const create = h(
    "a",
    { class: "button primary", href: addressOf(["sandboxes", "new"]) },
    icon("plus"),
    t("New sandbox"),
  );
  return [pageHeader(t("Sandboxes"), { actions: create }), containerCard(signal, query.status), othersCard(signal)];
}
