/** The dialog that sends a steer, or an ordinary message, as the orchestrator. */
import { h } from "../core/dom.js";
import { randomId } from "../core/bytes.js";
import { call } from "../core/rpc.js";
import { t } from "../core/text.js";
import { choice, field, select, toast } from "../widgets/controls.js";
import { openDialog } from "../widgets/dialog.js";

/** @param {string} sessionId @param {string} [name] the recipient that is chosen at first */
export async function openComposer(sessionId, name) {
  const { agents } = await call("session.get", { sessionId });
  const names = agents.flatMap((agent) =>
    agent.state === "ended" ? [] : [/** @type {[string, string]} */ ([agent.name, agent.name])],
  );
  const recipient = select(t("Recipient"), [["", t("Everyone")], ...names], name);
  const text = h("textarea", { rows: 4, required: true, autofocus: true });
  const isSteer = h("input", { type: "checkbox", checked: true });
  // Sending the same again after a lost reply then stores it once.
  let key = randomId();
  text.oninput = recipient.oninput = () => (key = randomId());
  const submit = async () => {
    const message = {
      sessionId,
      key,
      type: "note",
      payload: text.value,
      priority: isSteer.checked ? "steer" : undefined,
    };
    const to = recipient.value;
    const { warning } = await (to ? call("message.send", { ...message, to }) : call("message.broadcast", message));
    toast(warning ?? t("Sent."), warning ? "warn" : "good");
  };
  openDialog(
    { title: t("Steer"), verb: t("Send"), submit },
    field(t("Recipient"), recipient),
    field(t("Message"), text),
    choice(t("Deliver at once, even during a turn"), isSteer),
  );
}
