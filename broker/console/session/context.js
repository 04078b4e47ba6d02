/** A session's shared context. Only the values on the page are fetched. */
import { h } from "../core/dom.js";
import { spelled } from "../core/format.js";
import { call } from "../core/rpc.js";
import { t } from "../core/text.js";
import { live } from "../widgets/live.js";
import { card, empty, noMatch } from "../widgets/parts.js";
import { Pager, table } from "../widgets/table.js";
import { valueCell } from "./value.js";

/** @param {string} sessionId @param {AbortSignal} signal */
export function contextView(sessionId, signal) {
  const pager = new Pager(20);
  const load = async () => {
    const page = pager.cut((await call("context.keys", { sessionId })).keys, (key) => key);
    const entries = page.rows.map(async (key) => ({ key, ...(await call("context.get", { sessionId, key })) }));
    return { ...page, rows: await Promise.all(entries) };
  };
  const list = live(signal, load, ({ rows, total, isEmpty }) => {
    if (isEmpty) return empty("file", t("The context is empty"), t("Values that agents share appear here."));
    const found = table(rows, [
      [t("Key"), ({ key }) => h("strong", { title: key }, spelled(key)), "name"],
      [t("Value"), ({ value }) => valueCell(value), "wide"],
      [t("Version"), ({ version }) => version, "number minor"],
    ]);
    return total ? [found, pager.footer(total)] : noMatch();
  });
  return card(null, null, pager.toolbar, list);
}
