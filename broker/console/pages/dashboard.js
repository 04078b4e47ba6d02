/** The broker at a glance. */
/** @import { BrokerStatus, Visit } from "../core/types.js" */
import { addressOf } from "../core/address.js";
import { h } from "../core/dom.js";
import { duration } from "../core/format.js";
import { get, listContainers } from "../core/rest.js";
import { call, listQuestions, listSessions } from "../core/rpc.js";
import { t, word } from "../core/text.js";
import { live } from "../widgets/live.js";
import { card, link, pageHeader, toneOf } from "../widgets/parts.js";
import { containerTable, noSandboxes, STATUSES } from "./sandboxes.js";
import { noSessions, sessionTable } from "./sessions.js";

const RECENT_COUNT = 5;

/** @param {string} label @param {number} count @param {string[]} path @param {boolean} [isUrgent] */
function tile(label, count, path, isUrgent) {
  const attributes = { class: `card tile ${isUrgent ? "warn" : ""}`, href: addressOf(path) };
  return h("a", attributes, h("span", {}, label), h("strong", {}, count.toLocaleString()));
}

async function loadTotals() {
  const [sessions, questions, status] = await Promise.all([listSessions(), listQuestions(), call("broker.status")]);
  const open = sessions.filter((session) => session.state === "open");
  const agents = open.reduce((sum, session) => sum + (session.agentCount ?? 0), 0);
  return { sessions: open.length, agents, questions: questions.length, sandboxes: status.sandboxes };
}

/** @param {Awaited<ReturnType<typeof loadTotals>>} totals */
function tiles({ sessions, agents, questions, sandboxes }) {
  return h(
    "div",
    { class: "tiles" },
    tile(t("Open sessions"), sessions, ["sessions"]),
    tile(t("Agents"), agents, ["sessions"]),
    tile(t("Running sandboxes"), sandboxes, ["sandboxes"]),
    tile(t("Waiting for you"), questions, ["inbox"], questions > 0),
  );
}

/** @param {BrokerStatus} status */
function brokerLine({ version, uptimeMs, durability }) {
  return t("Shoal {version}, up for {time}, with durability {durability}", {
    version,
    durability,
    time: duration(uptimeMs),
  });
}

async function loadTroubles() {
  const [{ storeError, warnings }, setup] = await Promise.all([call("broker.status"), get("api/setup/status")]);
  return [
    ...(storeError ? [t("Nothing can be stored: {cause}", { cause: storeError })] : []),
    ...(setup.docker_connected ? [] : [t("Sandboxes cannot start. Run `shoal doctor` to see why.")]),
    ...warnings,
  ];
}

/** @param {{ by_status: Record<string, number> }} statistics */
function statusCounts({ by_status: counts }) {
  const links = STATUSES.map((status) =>
    h(
      "a",
      { href: addressOf(["sandboxes"], { status }), class: counts[status] ? toneOf(status) : "quiet" },
      h("span", { class: "dot" }),
      word(status),
      h("strong", {}, counts[status] ?? 0),
    ),
  );
  return h("div", { class: "counts" }, links);
}

/** @param {Visit} visit */
export function dashboardPage({ signal }) {
  const recentSessions = async () => (await listSessions()).slice(0, RECENT_COUNT);
  const recentSandboxes = async () => (await listContainers({ per_page: RECENT_COUNT })).data;
  return [
    pageHeader(t("Dashboard"), { below: live(signal, () => call("broker.status"), brokerLine) }),
    live(signal, loadTroubles, (texts) => texts.map((text) => h("p", { class: "notice warn" }, text)), 30000),
    live(signal, loadTotals, tiles),
    card(
      t("Recent sessions"),
      link(t("View all"), ["sessions"]),
      live(signal, recentSessions, (rows) => (rows.length ? sessionTable(rows) : noSessions())),
    ),
    card(
      t("Recent sandboxes"),
      link(t("View all"), ["sandboxes"]),
      live(signal, () => get("api/stats"), statusCounts),
      live(signal, recentSandboxes, (rows) => (rows.length ? containerTable(rows) : noSandboxes())),
    ),
  ];
}
