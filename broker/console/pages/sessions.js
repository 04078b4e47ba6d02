/** The list of sessions. */
/** @import { SessionSummary, Visit } from "../core/types.js" */
import { h } from "../core/dom.js";
import { moment } from "../core/format.js";
import { listSessions } from "../core/rpc.js";
import { t, word } from "../core/text.js";
import { select } from "../widgets/controls.js";
import { live } from "../widgets/live.js";
import { badge, card, empty, link, noMatch, pageHeader } from "../widgets/parts.js";
import { Pager, table } from "../widgets/table.js";

export function noSessions() {
  return empty(
    "sessions",
    t("No sessions yet"),
    t("Start a team, and it appears here."),
    h("code", {}, "shoal run team.yaml"),
  );
}

/** @param {SessionSummary[]} sessions */
export function sessionTable(sessions) {
  return table(sessions, [
    [t("Session"), (row) => link(row.sessionId, ["sessions", row.sessionId]), "wide"],
    [t("State"), (row) => badge(row.state)],
    [t("Agents"), (row) => row.agentCount, "number"],
    [t("Mail"), (row) => row.mailCount, "number minor"],
    [t("Questions"), (row) => row.questionCount, "number minor"],
    [t("Created"), (row) => moment(row.createdAt), "minor"],
  ]);
}

/** @param {Visit} visit */
export function sessionsPage({ signal }) {
  const state = select(t("State"), [
    ["", t("All states")],
    ["open", word("open")],
    ["closed", word("closed")],
  ]);
  const pager = new Pager(20, state);
  const load = async () => {
    const all = await listSessions();
    const wanted = all.filter((session) => !state.value || session.state === state.value);
    return { ...pager.cut(wanted, (session) => session.sessionId), isEmpty: !all.length };
  };
  const list = live(signal, load, ({ rows, total, isEmpty }) =>
    isEmpty ? noSessions() : total ? [sessionTable(rows), pager.footer(total)] : noMatch(),
  );
  return [pageHeader(t("Sessions")), card(null, null, pager.toolbar, list)];
}
