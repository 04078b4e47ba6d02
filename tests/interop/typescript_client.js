// Run by test_typescript_client.py, beside the installed package.
import { deepEqual, equal, match, ok, rejects, throws } from "node:assert/strict";
import { writeSync } from "node:fs";
import { describe, it } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Agent, Orchestrator, ShoalError } from "shoal-client";

const name = "zoë 李";
const soon = { timeout: 30_000 };
const now = { timeoutMs: 0 };

// A test that fails may leave a wait behind, which would keep the process alive.
setTimeout(() => process.exit(1), 2 * soon.timeout).unref();

async function team(url = process.env.DIRECT_URL) {
  const lead = await Orchestrator.create();
  const settings = { url, session: lead.session, name, token: await lead.register(name) };
  return { lead, agent: new Agent(settings), settings };
}

async function collect(items, pick = (item) => item) {
  const picked = [];
  for await (const item of items) picked.push(pick(item));
  return picked;
}

async function failure(reason, promise) {
  const error = await promise.catch((caught) => caught);
  ok(error instanceof ShoalError, String(error));
  equal(error.reason, reason, error.message);
  return error;
}

async function eventually(condition) {
  while (!(await condition())) await sleep(5);
}

describe("with a broker that stays up", { concurrency: true, ...soon }, () => {
  it("acknowledges a message only after it was handled", async () => {
    const { lead, agent } = await team();
    const id = await lead.send(name, "job", { text: "héllo 🐟" });
    const stumble = (message) => message.payload.missing.member;
    await rejects(collect(agent.messages(), stumble), TypeError);
    equal((await lead.call("message.receipt", { id })).state, "seen");
    const again = await agent.receive();
    deepEqual([again.id, again.from, again.deliveries, again.payload], [id, "orchestrator", 2, { text: "héllo 🐟" }]);
    await agent.ack(again);
    await lead.broadcast("news");
    await lead.send(name, "stop", null, { steer: true });
    deepEqual(await collect(agent.messages(now), (message) => message.type), ["stop", "news"]);
    equal((await lead.call("session.get")).mailCount, 0);
  });

  it("has questions, context, topics and events", async () => {
    const { lead, agent } = await team();
    await failure("timed_out", agent.ask("orchestrator", "Go?", { key: "q", ...now }));
    await lead.reply(await lead.receive(), false);
    equal(await agent.ask("orchestrator", "Go?", { key: "q" }), false);
    const version = await agent.set("plan", [1], { ifVersion: 0 });
    equal((await failure("version_conflict", lead.set("plan", 2, { ifVersion: 0 }))).data.version, version);
    deepEqual(await lead.get("plan"), { value: [1], version });
    await lead.delete("plan", { ifVersion: version });
    const heard = collect(lead.subscribe("build.*"), (each) => each.topic);
    const after = await agent.publish("build.arm");
    for (const topic of ["other", "build.x86"]) await agent.publish(topic);
    deepEqual(await collect(agent.subscribe(">", { after, ...now }), (each) => each.topic), ["other", "build.x86"]);
    await agent.complete("No luck.", { status: "failure" });
    equal((await lead.wait())[name].status, "failure");
    await lead.close();
    deepEqual(await heard, ["build.arm", "build.x86"]);
    deepEqual(await collect(lead.events("context.*"), (event) => event.type), ["context.set", "context.deleted"]);
    equal(await lead.receive(), undefined);
  });

  it("renews a lease and records failures", async () => {
    const { lead, agent } = await team();
    const handlers = { slow: () => sleep(1300, "late"), bad: () => Promise.reject(new Error("no")), odd: () => 1n };
    for (const key in handlers) await lead.push("jobs", null, { key, maxAttempts: 1 });
    await agent.work("jobs", (task) => handlers[task.key](), { leaseMs: 1000 });
    const [slow, bad, odd] = (await lead.call("queue.tasks", { queue: "jobs" })).tasks;
    deepEqual([slow.state, slow.result, bad.state, bad.error], ["done", "late", "failed", "Error: no"]);
    match(odd.error, /BigInt/);
  });

  it("reads logs and kills", async () => {
    const { lead } = await team();
    const shown = (piece) => `${piece.stream} ${piece.data}`;
    deepEqual(await lead.spawn("w", "echo out; exec sleep 600"), ["w"]);
    equal(shown((await lead.logs("w", { follow: true }).next()).value), "stdout out\n");
    deepEqual(await collect(lead.logs("w"), shown), ["stdout out\n"]);
    deepEqual((await failure("timed_out", lead.wait(["w"], now))).data.pending, ["w"]);
    await lead.kill("w");
    equal((await lead.wait(["w"])).w.reason, "killed");
    const names = await lead.spawn("x", "echo err >&2; exit 3", { count: 2 });
    deepEqual(await collect(lead.logs(names[1], { follow: true }), shown), ["stderr err\n"]);
    deepEqual(Object.values(await lead.wait(names)).map((ended) => ended.exitCode), [3, 3]);
  });

  it("names the cause of an error, and heeds a signal", async () => {
    const { agent, settings } = await team();
    await failure("unknown_recipient", agent.send("nobody", "x"));
    await failure("unknown_method", agent.call("no.such"));
    await failure("too_large", agent.send("orchestrator", "x", "x".repeat(8_000_000)));
    await failure("unauthorized", new Agent({ ...settings, token: "wrong" }).get("k"));
    await failure("unavailable", new Agent({ ...settings, url: `unix://${process.cwd()}/absent` }).set("k", 1));
    throws(() => new Agent(), { reason: "invalid_params", message: "Missing SHOAL_URL" });
    throws(() => new Agent({ ...settings, url: "ftp://127.0.0.1" }), { reason: "invalid_params" });
    await rejects(agent.receive({ signal: AbortSignal.timeout(20) }), { name: "TimeoutError" });
  });
});

describe("with a broker that is killed", soon, () => {
  it("repeats a call whose reply was lost only where that is safe", async () => {
    const { lead, agent } = await team(process.env.RELAY_URL);
    await agent.send(name, "once");
    deepEqual(await collect(agent.messages(now), (message) => message.type), ["once"]);
    await failure("outcome_unknown", agent.set("k", 1));
    equal((await collect(lead.events("context.set", now))).length, 1);
  });

  it("loses no message, stores none twice and goes on waiting", async () => {
    const { lead, agent } = await team();
    const [sent, got] = [new Map(), new Map()];
    // A client waits only for a broker that it has reached before.
    await agent.call("session.get");
    const waiter = lead.wait();
    const reader = collect(agent.messages(), (message) => got.set(message.id, message.payload));
    const { pid } = await lead.call("broker.status");
    const isReplaced = async () => (await lead.call("broker.status")).pid !== pid;
    for (let number = 0; number < 20 || !(await isReplaced()); number++) {
      if (number === 5) writeSync(1, "KILL THE BROKER\n");
      sent.set(await lead.send(name, "n", number), number);
    }
    await eventually(async () => !(await lead.call("session.get")).mailCount);
    deepEqual(got, sent);
    await agent.complete("Done.");
    equal((await waiter)[name].summary, "Done.");
    await lead.close();
    await reader;
  });
});
