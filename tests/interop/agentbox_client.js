// Run by test_typescript_client.py, beside the installed package. Claude Code is a script that runs its prompt.
import { deepEqual, equal, ok, rejects } from "node:assert/strict";
import { writeSync } from "node:fs";
import { it } from "node:test";

import * as whole from "shoal-client";
import { AgentBox, AgentBoxError, ApiError, StreamError, isTextContent, isToolUseContent } from "shoal-client/agentbox";

const config = { agentServer: `${process.env.DIRECT_URL}/`, token: process.env.API_KEY, description: "a test" };

async function collect(messages, each = () => {}) {
  const all = [];
  for await (const message of messages) each(message, all.push(message));
  return all;
}

it("creates, queries and deletes", async () => {
  equal(whole.AgentBox, AgentBox);
  const box = await AgentBox.create(config);
  const [said, result] = await collect(box.query('say "$TASK $6" $(yes 李 | head -50000); result', { model: "m" }));
  const [block] = said.message.content;
  ok(isTextContent(block) && !isToolUseContent(block));
  deepEqual([block.text, result.type], [`a test --model=m${" 李".repeat(50000)}`, "result"]);
  equal((await collect(box.query("exit 3")))[0].type, "error");
  await box.delete();
  await box.delete();
  await rejects(collect(box.query("result")), (error) => error instanceof ApiError && error.status === 404);
});

it("tells refusals from an absent broker", async () => {
  await rejects(AgentBox.create({ ...config, token: "wrong" }), { status: 401, body: "Unauthorized" });
  await rejects(AgentBox.create({ ...config, agentServer: "http://127.0.0.1:9" }), AgentBoxError);
});

it("never takes a stream that was cut for a whole one", async () => {
  const box = await AgentBox.create(config);
  const controller = new AbortController();
  const endless = (signal) => box.query("say started; sleep 600", {}, signal);
  await rejects(
    collect(endless(controller.signal), () => controller.abort()),
    StreamError,
  );
  await rejects(
    collect(endless(), () => writeSync(1, "KILL THE BROKER\n")),
    StreamError,
  );
});
