/** What the agents of every session are asking of the person. */
/** @import { Visit } from "../core/types.js" */
import { t } from "../core/text.js";
import { questionList } from "../session/questions.js";
import { pageHeader } from "../widgets/parts.js";

/** @param {Visit} visit */
export function inboxPage({ signal }) {
  return [pageHeader(t("Inbox"), { below: t("Questions and approvals from every session.") }), questionList(signal)];
}
