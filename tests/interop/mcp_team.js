// Two agents work together through the tools. The queue "jobs" holds one task.
import { deepEqual, equal, match, rejects } from "node:assert/strict";

import { connect } from "./mcp_client.js";

const [ann, bob] = await Promise.all([connect("ann"), connect("bob")]);

async function introductions() {
  const { tools } = await ann.client.listTools();
  const names = "who send ask reply receive context claim_task finish_task checkpoint complete";
  deepEqual(tools.map((tool) => tool.name), names.split(" "));
  equal(ann.client.getServerVersion().name, "shoal");
  match(ann.client.getInstructions(), /team of agents/);
  match(await ann.use("who"), /^"ann" \(you\) registered\n"bob" registered$/m);
}

async function messages() {
  const waiting = bob.use("receive", { wait: 30 });
  equal(await bob.use("context", { action: "list" }), "[]");
  if (!bob.isNewer) await bob.client.ping();
  equal(await ann.use("send", { to: "bob", text: "naïve\n🐟", steer: true }), "Sent as #1.");
  equal(await waiting, '#1 "note" from "ann" (urgent): "naïve\\n🐟"');
  equal(await ann.use("send", { to: "*", text: "all", type: "news" }), "Sent to everyone as #2.");
  equal(await bob.use("receive"), '#2 "news" from "ann" to everyone: "all"');
  equal(await bob.use("receive"), "No messages.");
  match(await ann.use("send", { to: "bbo", text: "?" }), /^error: .*bbo.*bob/);
}

async function questions() {
  const unanswered = await ann.use("ask", { to: "bob", text: "Ready?", wait: 1 });
  equal(unanswered, "No answer yet. To go on waiting, call ask with id 3.");
  const answer = ann.use("ask", { id: 3 });
  equal(await bob.use("receive"), '#3 "question" from "ann" (answer with reply): "Ready?"');
  equal(await bob.use("reply", { id: 3, text: "Yes" }), "Answered.");
  equal(await answer, '"bob" answers: "Yes"');
}

async function cancellation() {
  const controller = new AbortController();
  const abandoned = rejects(bob.use("receive", { wait: 50 }, { signal: controller.signal }));
  const pause = () => bob.use("claim_task", { queue: "none", wait: 1 });
  await pause();
  controller.abort();
  await abandoned;
  await pause();
  await ann.use("send", { to: "bob", text: "not for the cancelled call" });
  equal(await bob.use("receive"), '#4 "note" from "ann": "not for the cancelled call"');
}

async function progress() {
  let waiting;
  await new Promise((onprogress) => (waiting = bob.use("receive", { wait: 30 }, { onprogress })));
  await ann.use("send", { to: "bob", text: "at last" });
  match(await waiting, /"at last"$/);
}

async function context() {
  equal(await ann.use("context", { action: "get", key: "plan" }), "Not set.");
  equal(await ann.use("context", { action: "set", key: "plan", value: '{"step": 1}' }), "Set, as version 1.");
  equal(await bob.use("context", { action: "get", key: "plan" }), 'Version 1: {"step":1}');
  match(await bob.use("context", { action: "set", key: "plan", value: "mine", ifVersion: 0 }), /^error: /);
  equal(await ann.use("context", { action: "claim", key: "main.c" }), "Claimed.");
  match(await bob.use("context", { action: "claim", key: "main.c" }), /^error: .*ann/);
  equal(await ann.use("context", { action: "delete", key: "main.c" }), "Deleted.");
}

async function tasks() {
  equal(await ann.use("claim_task"), '"jobs": 1 ready, 1 unfinished');
  match(await ann.use("claim_task", { queue: "jobs" }), /^Task "lint", lease "1.1".*: {"file":"a.c"}$/);
  equal(await ann.use("finish_task", { lease: "1.1", error: "no linter" }), "Recorded as a failed attempt.");
  match(await bob.use("claim_task", { queue: "jobs" }), /lease "1.2", attempt 2/);
  match(await ann.use("finish_task", { lease: "1.1" }), /^error: lease lost/);
  equal(await bob.use("finish_task", { lease: "1.2", result: "clean" }), "Finished.");
  equal(await bob.use("claim_task", { queue: "jobs", wait: 30 }), "No task is left.");
}

try {
  for (const part of [introductions, messages, questions, cancellation, context, tasks]) await part();
  if (bob.transportName === "stdio") await progress();
  equal(await bob.use("complete", { summary: "Linted." }), "Reported.");
  match(await ann.use("who"), /^"bob" completed.*, success: "Linted."$/m);
} finally {
  await Promise.all([ann.client.close(), bob.client.close()]);
}
