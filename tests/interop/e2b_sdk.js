// E2B's own SDK against the stand-in that the environment names.
import "./loopback_only.js";
import assert from "node:assert/strict";
import { CommandExitError, NotFoundError, Sandbox, TimeoutError, Volume } from "e2b";

const output = async (sandbox, command, options) => (await sandbox.commands.run(command, options)).stdout;

async function listAll(query) {
  const rows = [];
  for (const pages = Sandbox.list({ query }); pages.hasNext; ) rows.push(...(await pages.nextItems()));
  return rows.map((row) => row.sandboxId).sort();
}

const volume = await Volume.create("shared");
const metadata = { team: "a b&c=d" };
const first = await Sandbox.create({ envs: { COLOUR: "blue" }, metadata, volumeMounts: { "/mnt/data": volume } });
const second = await Sandbox.create({ metadata, volumeMounts: { "/mnt/other": "shared" } });
const third = await Sandbox.create({ timeoutMs: 600_000 });
assert.deepEqual(await listAll(), [first, second, third].map((each) => each.sandboxId).sort());
assert.deepEqual(await listAll({ metadata }), [first.sandboxId, second.sandboxId].sort());
const { startedAt, endAt } = await third.getInfo();
assert.equal(Math.round((endAt - startedAt) / 60_000), 10);

assert.equal(await output(first, "echo $COLOUR $N $(whoami) $PWD", { envs: { N: "1" } }), "blue 1 user /home/user\n");
assert.equal(await output(first, "mkdir /workspace && whoami && pwd", { user: "root", cwd: "/tmp" }), "root\n/tmp\n");
await assert.rejects(first.commands.run("echo no >&2; exit 3"), (error) => {
  return error instanceof CommandExitError && error.exitCode === 3 && error.stderr === "no\n";
});
await assert.rejects(first.commands.run("sleep 600", { timeoutMs: 200 }), TimeoutError);

const cat = await first.commands.run("cat", { background: true, stdin: true });
assert.ok((await first.commands.list()).some((process) => process.pid === cat.pid));
await first.commands.sendStdin(cat.pid, "typed");
await first.commands.closeStdin(cat.pid);
assert.equal((await cat.wait()).stdout, "typed");

let screen = "";
const terminal = await first.pty.create({ cols: 91, rows: 17, onData: (data) => (screen += Buffer.from(data)) });
await first.pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
await terminal.wait();
assert.match(screen, /17 91/);

const bytes = Uint8Array.from({ length: 300_000 }, (_, index) => index * 7);
await first.files.write("deep/er/data.bin", bytes.buffer);
assert.deepEqual(await first.files.read("/home/user/deep/er/data.bin", { format: "bytes" }), bytes);
await first.files.write([{ path: "/tmp/a", data: "A" }, { path: "/mnt/data/b", data: "B" }]);
assert.equal(await second.files.read("/mnt/other/b"), "B");
assert.equal(await second.files.exists("/tmp/a"), false);
await assert.rejects(second.files.read("/tmp/a"), NotFoundError);
assert.deepEqual([await first.files.makeDir("made"), await first.files.makeDir("made")], [true, false]);
await first.files.rename("deep/er/data.bin", "made/moved");
const listed = await first.files.list("made");
assert.deepEqual(listed.map((row) => [row.name, row.type, row.size]), [["moved", "file", 300_000]]);
await first.files.remove("made");
assert.equal(await first.files.exists("made"), false);

const sleeper = await first.commands.run("sleep 600", { background: true });
await sleeper.disconnect();
assert.deepEqual([await first.pause(), await first.pause()], [true, false]);
assert.equal(await first.isRunning(), false);
assert.deepEqual(await listAll({ state: ["paused"] }), [first.sandboxId]);
const woken = await Sandbox.connect(first.sandboxId);
assert.equal(await woken.commands.kill(sleeper.pid), true);
await woken.setTimeout(60_000);

const { snapshotId } = await woken.createSnapshot();
const copy = await Sandbox.create(snapshotId);
assert.equal(await output(copy, "cat /tmp/a"), "A");
assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);

for (const sandbox of [woken, second, third, copy]) await sandbox.kill();
assert.equal(await Sandbox.kill(first.sandboxId), false);
assert.deepEqual((await Volume.list()).map((row) => row.name), ["shared"]);
assert.deepEqual([await Volume.destroy(volume.volumeId), await Volume.list()], [true, []]);
