/** A session's queues, and the tasks of one of them. */
/** @import { Queue } from "../core/types.js" */
import { h } from "../core/dom.js";
import { refresh } from "../core/loops.js";
import { call } from "../core/rpc.js";
import { t, word } from "../core/text.js";
import { button } from "../widgets/controls.js";
import { live } from "../widgets/live.js";
import { badge, card, empty, link } from "../widgets/parts.js";
import { Pager, table } from "../widgets/table.js";
import { valueCell } from "./value.js";

const TASKS_AT_ONCE = 50;

/** @param {string} sessionId @param {Queue[]} queues */
function queueTable(sessionId, queues) {
  const progress = (/** @type {Queue} */ { waiting, ready, leased, done, failed, skipped }) =>
    h("progress", {
      value: done,
      max: waiting + ready + leased + done + failed + skipped,
      "aria-label": t("Progress"),
    });
  return table(queues, [
    [t("Queue"), ({ queue }) => link(queue, ["sessions", sessionId], { view: "queues", queue }), "wide"],
    [t("Progress"), progress, "minor"],
    [word("waiting"), (queue) => queue.waiting, "number minor"],
    [word("ready"), (queue) => queue.ready, "number"],
    [word("leased"), (queue) => queue.leased, "number minor"],
    [word("done"), (queue) => queue.done, "number"],
    [word("failed"), (queue) => queue.failed, "number"],
    [word("skipped"), (queue) => queue.skipped, "number minor"],
  ]);
}

/** @param {string} sessionId @param {Queue} queue @param {Awaited<ReturnType<typeof call<"queue.tasks">>>} page @param {number[]} cursors */
function taskCard(sessionId, { queue, failed }, { tasks, next }, cursors) {
  const rows = table(tasks, [
    [t("Task"), (task) => task.key ?? `#${task.id}`, "name"],
    [t("State"), (task) => badge(task.state)],
    [t("Payload"), (task) => valueCell(task.payload), "wide"],
    [t("Result"), (task) => valueCell(task.result ?? task.error), "wide minor"],
    [t("Worker"), (task) => task.worker, "name minor"],
    [t("Attempts"), (task) => task.attempt, "number minor"],
  ]);
  const turns = [
    cursors.length > 0 && button(t("Previous"), () => cursors.pop() && refresh()),
    next !== undefined && button(t("Next"), () => cursors.push(next) && refresh()),
  ];
  const retry =
    failed > 0 && button(t("Retry failed tasks"), () => call("queue.retry", { sessionId, queue }).then(refresh));
  return card(queue, retry, rows, turns.some(Boolean) && h("footer", {}, h("div", { class: "row" }, turns)));
}

/** @param {string} sessionId @param {string | undefined} wanted a queue's name @param {AbortSignal} signal */
export function queuesView(sessionId, wanted, signal) {
  const pager = new Pager(10);
  /** @type {number[]} Where each page of tasks after the first began. */
  const cursors = [];
  const load = async () => {
    const { queues } = await call("queue.list", { sessionId });
    const chosen = queues.find(({ queue }) => queue === wanted) ?? queues.at(0);
    const params = { sessionId, queue: chosen?.queue, after: cursors.at(-1), limit: TASKS_AT_ONCE };
    return chosen && { ...pager.cut(queues, ({ queue }) => queue), chosen, page: await call("queue.tasks", params) };
  };
  return live(signal, load, (loaded) =>
    loaded
      ? [
          card(null, null, queueTable(sessionId, loaded.rows), pager.footer(loaded.total)),
          taskCard(sessionId, loaded.chosen, loaded.page, cursors),
        ]
      : card(null, null, empty("inbox", t("No queues"), t("Tasks that agents push appear here."))),
  );
}
