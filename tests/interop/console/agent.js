import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import {
  call,
  callOutsideSession,
  follow,
  HOSTILE,
  inBrowser,
  orderBroker,
  press,
  see,
  seeHostileAsText,
  signIn,
  url,
} from "./browser.js";

const workspace = "app";
const screen = (page) => page.locator(".terminal");
const enter = (page, line) => page.keyboard.type(`${line}\n`);
const read = async (path) => (await callOutsideSession("workspace.read", { workspace, path })).text;

await callOutsideSession("session.create", { sessionId: "s" });
await callOutsideSession("workspace.write", { workspace, path: "src/main.c", text: "one\ntwo\nthree\n" });
await callOutsideSession("workspace.checkpoint", { workspace, label: "the start" });
const edit = `sed -i s/two/2/ src/main.c; echo "$TEXT" | tee 'a #?.html'; printf '\\033[31mred\\033[0m.\\n'; printf x >"$(printf 'latin\\351')"`;
await call("session.spawn", { name: "dev", command: ["sh", "-c", edit], workspace, env: { TEXT: HOSTILE } });
await call("session.wait", { names: ["dev"] });
await call("session.spawn", { name: "idler", command: ["sleep", "600"] });

await inBrowser({
  async "an agent's output is text, without its escapes"(page) {
    await signIn(page, "sessions/s?view=agents");
    await follow(page, "dev");
    await seeHostileAsText(page, page.getByRole("log"));
    await see(page.getByRole("log"), "red.");
  },

  async "a coding agent's events read as a transcript"(page) {
    await call("session.spawn", { name: "polly", agent: "parrot", prompt: "Speak." });
    await page.goto(`${url}/#/sessions/s/agents/polly`);
    await see(page.getByRole("log"), /\d\d:\d\d +text +Pieces of eight/);
    await page.goBack();
  },

  async "an agent's changes are a diff"(page) {
    await follow(page, "View changes");
    const change = page.locator(".change", { hasText: "src/main.c" });
    await see(change, "three");
    assert.deepEqual(await change.locator(".patch .removed > *").allTextContents(), ["2", "", "-two"]);
    assert.deepEqual(await change.locator(".patch .added > *").allTextContents(), ["", "2", "+2"]);
    await seeHostileAsText(page);
  },

  async "files of any name are shown and downloaded"(page) {
    await follow(page, "Files");
    await page.getByRole("link", { name: "latin" }).click();
    await see(page.locator(".source"), "x");
    await follow(page, workspace);
    await follow(page, "a #?.html");
    await seeHostileAsText(page);
    const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Download")]);
    assert.equal(await readFile(await download.path(), "utf8"), `${HOSTILE}\n`);
  },

  async "a checkpoint is compared and rolled back to"(page) {
    await follow(page, "Checkpoints");
    const row = page.getByRole("row", { name: "the start" });
    await follow(row, "Changes since");
    await see(page, "+2");
    await page.goBack();
    await press(row, "Roll back");
    await press(page.getByRole("dialog"), "Roll back");
    await see(page, "Rolled back.");
    assert.equal(await read("src/main.c"), "one\ntwo\nthree\n");
  },

  async "the terminal runs a shell, with colours, history and interrupts"(page) {
    await page.goto(`${url}/#/sessions/s/agents/idler?view=terminal`);
    await press(page, "New shell");
    await enter(page, "kept=$((6 * 7)); printf '\\033[31m%s中文\\033[0m\\n' $kept");
    const red = screen(page).getByText("42", { exact: true });
    assert.equal(await red.evaluate((each) => getComputedStyle(each).color), "rgb(239, 119, 119)");
    await enter(page, "sh -c 'echo begun$0; sleep 600' .");
    await see(screen(page), "begun.");
    await page.keyboard.press("Control+c");
    await enter(page, "echo code $?");
    await see(screen(page), "code 130");
    await page.keyboard.press("ArrowUp");
    await enter(page, " again");
    await see(screen(page), "code 0 again");
  },

  async "it follows the size of the window"(page) {
    await page.setViewportSize({ width: 900, height: 500 });
    await page.waitForFunction(() => document.querySelector(".screen").childElementCount === 20);
    const columns = (await page.locator(".screen > div").last().textContent()).length;
    await enter(page, "stty size");
    await see(screen(page), `20 ${columns}`);
  },

  async "vim edits a file, top draws itself, and the shell's screen comes back"(page) {
    await enter(page, "vim -u NONE -N note");
    await see(page.locator(".screen > div").nth(18), "~");
    await page.keyboard.type("ifirst\nsecond");
    for (const key of ["Escape", "ArrowUp", "Shift+A"]) await page.keyboard.press(key);
    await page.keyboard.type(" line");
    await page.keyboard.press("Escape");
    await see(page.locator(".screen > div").first(), "first line");
    await enter(page, ":wq");
    await see(screen(page), "code 130");
    await enter(page, "paste -s -d+ note; top");
    await see(page.locator(".screen > div").first(), "load average");
    await page.keyboard.press("q");
    await see(page.locator(".screen > div").last(), "$");
    await enter(page, "paste -s -d+ note");
    await see(screen(page), "first line+second");
  },

  async "the shell outlives the broker, and what was typed meanwhile arrives once"(page) {
    await orderBroker("kill");
    await see(page, "Reconnecting…");
    await enter(page, "echo still $((++kept))");
    await orderBroker("start");
    await see(screen(page), "still 43");
    await enter(page, "exit $kept");
    await see(page, "The shell ended with code 43.");
    await page.keyboard.press("F6");
    assert.equal(await page.locator(":focus").textContent(), "New shell");
  },

  async "leaving the page ends a shell"(page) {
    const script = "until grep -qs '^bash$' /proc/*/comm; do sleep 0.05; done";
    const exec = (command) => call("sandbox.exec", { name: "idler", command, timeoutMs: 60000 });
    await press(page, "New shell");
    assert.equal((await exec(script)).exitCode, 0);
    await follow(page, "Logs");
    assert.equal((await exec(script.replace("until", "while"))).exitCode, 0);
  },

  async "the agent is killed"(page) {
    await press(page, "Kill");
    await press(page.getByRole("dialog"), "Kill");
    await see(page, "Killed");
  },
});
