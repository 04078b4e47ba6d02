/** What an agent or a sandbox has printed. It is read by offset, and so goes on where it was after an outage. */
/** @import { SandboxAddress } from "../core/types.js" */
import { decodeBase64 } from "../core/bytes.js";
import { messageOf } from "../core/failure.js";
import { clock, size } from "../core/format.js";
import { persist } from "../core/loops.js";
import { call, WAIT_MS } from "../core/rpc.js";
import { t } from "../core/text.js";
import { Log } from "../widgets/log.js";
import { describe } from "./describe.js";

const LABEL_WIDTH = 13;

/** A coding agent prints its events as lines of JSON. Any other line stays as it is. @param {string} line */
function readable(line) {
  try {
    const event = JSON.parse(line);
    const start = `${clock(event.timestamp)}  ${event.type.replace("turn.", "").padEnd(LABEL_WIDTH)}`;
    return (
      start +
      describe(event)
        .trimEnd()
        .replaceAll("\n", `\n${" ".repeat(start.length)}`)
    );
  } catch {
    return line;
  }
}

/** @param {Log} log @returns {(text: string) => void} */
function eventWriter(log) {
  let unfinished = "";
  return (text) => {
    const lines = (unfinished + text).split("\n");
    unfinished = lines.pop() ?? "";
    log.write(lines.map((line) => `${readable(line)}\n`).join(""));
  };
}

/** @param {SandboxAddress} sandbox @param {Log} log @param {AbortSignal} signal */
async function follow(sandbox, log, signal) {
  const decoder = new TextDecoder();
  /** @type {((text: string) => void) | undefined} */
  let write;
  let offset = 0;
  await persist(signal, async () => {
    write ??= (await call("sandbox.get", sandbox)).agent ? eventWriter(log) : (text) => log.write(text);
    const result = await call("sandbox.logs", { ...sandbox, offset, wait: WAIT_MS });
    for (const { data, omittedBytes = 0 } of result.pieces) {
      if (data === undefined) write(`\n[${t("{size} left out", { size: size(omittedBytes) })}]\n`);
      else write(decoder.decode(decodeBase64(data), { stream: true }));
    }
    offset = result.offset;
    return !result.ended;
  });
}

/** @param {SandboxAddress} sandbox @param {AbortSignal} signal */
export function sandboxLog(sandbox, signal) {
  const log = new Log();
  log.state = t("Live");
  follow(sandbox, log, signal).then(
    () => (log.state = t("Ended")),
    (error) => (log.state = messageOf(error)),
  );
  return log.element;
}
