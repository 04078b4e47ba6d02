/** The end of a sandbox's output, as it comes. */
/** @import { SandboxAddress } from "../core/types.js" */
import { decodeBase64 } from "../core/bytes.js";
import { fill, h, keepingEnd, oncePerFrame } from "../core/dom.js";
import { messageOf } from "../core/failure.js";
import { size } from "../core/format.js";
import { storedKey } from "../core/key.js";
import { pause, persist } from "../core/loops.js";
import { containerPath } from "../core/rest.js";
import { call, socketUrl, WAIT_MS } from "../core/rpc.js";
import { t } from "../core/text.js";
import { card } from "./parts.js";

const CHARACTERS_MAX = 500_000;
const RECONNECT_MAX_MS = 30000;
const CLOSED_NORMALLY = 1000;
// eslint-disable-next-line no-control-regex -- colours and cursor movements mean nothing in a log
const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))/g;

class Log {
  #text = h("pre", {
    class: "log",
    role: "log",
    tabindex: 0,
    "aria-label": t("Logs"),
    "data-empty": t("No output yet."),
  });
  #state = h("span", { class: "muted" });
  #unshown = "";
  #shownLength = 0;
  #show = oncePerFrame(() => keepingEnd(this.#text, () => this.#flush()));
  element = card(t("Logs"), this.#state, this.#text);

  /** @param {string} state */
  set state(state) {
    fill(this.#state, state);
  }

  /** @param {string} text */
  write(text) {
    this.#unshown = (this.#unshown + text).slice(-CHARACTERS_MAX);
    this.#show();
  }

  clear() {
    [this.#unshown, this.#shownLength] = ["", 0];
    fill(this.#text);
  }

  #flush() {
    const text = this.#unshown.replace(ESCAPES, "");
    this.#unshown = "";
    if (text) this.#text.append(text);
    for (this.#shownLength += text.length; this.#shownLength > CHARACTERS_MAX; this.#text.firstChild?.remove()) {
      this.#shownLength -= this.#text.firstChild?.textContent?.length ?? 0;
    }
  }
}

/** Reads by offset, so it goes on where it was after an outage. @param {SandboxAddress} sandbox @param {AbortSignal} signal */
export function sandboxLog(sandbox, signal) {
  const log = new Log();
  const decoder = new TextDecoder();
  let offset = 0;
  log.state = t("Live");
  const read = async () => {
    const result = await call("sandbox.logs", { ...sandbox, offset, wait: WAIT_MS });
    for (const { data, omittedBytes = 0 } of result.pieces) {
      const gap = () => `\n[${t("{size} left out", { size: size(omittedBytes) })}]\n`;
      log.write(data === undefined ? gap() : decoder.decode(decodeBase64(data), { stream: true }));
    }
    offset = result.offset;
    return !result.ended;
  };
  persist(signal, read).then(
    () => (log.state = t("Ended")),
    (error) => (log.state = messageOf(error)),
  );
  return log.element;
}

/** AgentBox's redacted log, which each new socket replays from its start. @param {string} id @param {AbortSignal} signal */
export function containerLog(id, signal) {
  const log = new Log();
  let restMs = 1000;
  const follow = async () => {
    const socket = new WebSocket(socketUrl(`${containerPath(id)}/logs?token=${encodeURIComponent(storedKey() ?? "")}`));
    signal.addEventListener("abort", () => socket.close());
    socket.onopen = () => {
      log.clear();
      [log.state, restMs] = [t("Live"), 1000];
    };
    socket.onmessage = ({ data }) => log.write(data);
    if ((await new Promise((resolve) => (socket.onclose = ({ code }) => resolve(code)))) === CLOSED_NORMALLY)
      return false;
    log.state = t("Reconnecting…");
    await pause(restMs, signal);
    restMs = Math.min(2 * restMs, RECONNECT_MAX_MS);
    return true;
  };
  persist(signal, follow).then(() => (log.state = t("Ended")));
  return log.element;
}
