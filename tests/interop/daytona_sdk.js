// Daytona's own SDK against the stand-in that the environment names.
import "./loopback_only.js";
import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { Daytona } from "@daytona/sdk";

const daytona = new Daytona({ otelEnabled: false, useDeprecatedPolling: true });
const output = async (sandbox, ...command) => (await sandbox.process.executeCommand(...command)).result;

async function listAll(query) {
  const ids = [];
  for await (const sandbox of daytona.list(query)) ids.push(sandbox.id);
  return ids.sort();
}

const volume = await daytona.volume.create("shared");
while ((await daytona.volume.get("shared")).state !== "ready") await setTimeout(20);
const volumes = [{ volumeId: volume.id, mountPath: "/mnt/data" }];
const first = await daytona.create({ envVars: { COLOUR: "blue" }, labels: { team: "a b&c" }, volumes });
const second = await daytona.create({ image: "debian:12", resources: { cpu: 2, memory: 4 }, volumes });
const third = await daytona.create({ name: "third", autoStopInterval: 0, ttlMinutes: 30 });
assert.deepEqual(await listAll(), [first.id, second.id, third.id].sort());
assert.deepEqual(await listAll({ labels: { team: "a b&c" } }), [first.id]);
assert.equal((await daytona.get("third")).id, third.id);

assert.equal(await output(first, "echo $COLOUR $N $(whoami) $PWD", "/tmp", { N: "1" }), "blue 1 daytona /tmp\n");
assert.equal(await output(second, "whoami"), "root\n");
const failed = await first.process.executeCommand("echo one; echo two >&2; exit 3");
assert.deepEqual([failed.exitCode, failed.result], [3, "one\ntwo\n"]);
await assert.rejects(first.process.executeCommand("sleep 600", undefined, undefined, 1), { statusCode: 408 });

await first.process.createSession("s");
await first.process.executeSessionCommand("s", { command: "cd /tmp" });
const apart = await first.process.executeSessionCommand("s", { command: "pwd; echo no >&2; false" });
assert.deepEqual([apart.exitCode, apart.stdout, apart.stderr], [1, "/tmp\n", "no\n"]);
const { cmdId } = await first.process.executeSessionCommand("s", { command: "head -n1", runAsync: true });
await first.process.sendSessionCommandInput("s", cmdId, "typed");
while ((await first.process.getSessionCommand("s", cmdId)).exitCode === undefined) await setTimeout(20);
assert.equal((await first.process.getSessionCommandLogs("s", cmdId)).stdout, "typed\n");
await first.process.deleteSession("s");

const bytes = Buffer.from(Uint8Array.from({ length: 300_000 }, (_, index) => index * 7));
await first.fs.uploadFile(bytes, "deep/er/data.bin");
assert.deepEqual(await first.fs.downloadFile("/home/daytona/deep/er/data.bin"), bytes);
assert.deepEqual((await first.fs.listFiles("deep/er")).map((row) => [row.name, row.size]), [["data.bin", 300_000]]);
await first.fs.uploadFile(Buffer.from("B"), "/mnt/data/b");
assert.equal(String(await second.fs.downloadFile("/mnt/data/b")), "B");
await assert.rejects(second.fs.downloadFile("deep/er/data.bin"), { statusCode: 404 });
await assert.rejects(first.fs.uploadFile(bytes, "/opt/not-mine"), /Permission denied/);

await output(first, "setsid python3 -m http.server -b 127.0.0.1 -d /mnt/data 8080 >/dev/null 2>&1 &");
const preview = await first.getPreviewLink(8080);
const visit = (token) => fetch(`${preview.url}/b`, { headers: { "X-Daytona-Preview-Token": token } });
while ((await visit(preview.token)).status === 502) await setTimeout(20);
assert.equal((await visit("wrong")).status, 401);
await first.pause();
assert.equal(first.state, "paused");
await first.start();
assert.equal(await (await visit(preview.token)).text(), "B");
await first.stop();
await assert.rejects(first.process.executeCommand("true"));
await first.start();
assert.equal((await visit(preview.token)).status, 502);

await first.createSnapshot("saved");
const copy = await daytona.create({ snapshot: "saved" });
assert.equal(await output(copy, "wc -c <deep/er/data.bin"), "300000\n");
await daytona.snapshot.delete(await daytona.snapshot.get("saved"));

await assert.rejects(daytona.volume.delete(volume), { statusCode: 409 });
for (const sandbox of [first, second, third, copy]) await sandbox.delete(60, true);
await assert.rejects(daytona.get(first.id), { statusCode: 404 });
await daytona.volume.delete(volume);
while ((await daytona.volume.list()).length) await setTimeout(20);
