// The supervisor's approvals. The session belongs to another broker, and neither has Claude Code.
import assert from "node:assert/strict";
import { call, callOutsideSession, follow, HOSTILE, inBrowser, press, see, seeHostileAsText, signIn } from "./browser.js";

const write = (path) => call("tool.use", { tool: "workspace.write", sessionId: "s", agent: "ann", input: { path, data: HOSTILE } });
const read = async (path) => (await callOutsideSession("workspace.read", { workspace: "harness", path })).text;

await callOutsideSession("session.create", { sessionId: "s" });

await inBrowser({
  async "a tool runs once it is approved"(page) {
    const writing = write("/approved.txt");
    await signIn(page, "inbox");
    await see(page.locator(".questions"), /Agentann.*Toolworkspace.write.*Reason.+Expires.*\d\d:\d\d/);
    await seeHostileAsText(page);
    await assert.rejects(read("/approved.txt"));
    await press(page, "Approve");
    await writing;
    assert.equal(await read("/approved.txt"), HOSTILE);
  },

  async "and not if it is denied"(page) {
    const refusal = assert.rejects(write("/denied.txt"), /deny/);
    await see(page, "/denied.txt");
    await page.locator(".card", { hasText: "/denied.txt" }).getByRole("button", { name: "Deny" }).click();
    await refusal;
    await assert.rejects(read("/denied.txt"));
  },

  async "the timeline is live"(page) {
    await follow(page, "Sessions");
    await follow(page, "s");
    await see(page.getByRole("listbox", { name: "Events" }), "question.closed");
    await call("context.set", { key: "later", value: 1 });
    await see(page.getByRole("listbox", { name: "Events" }), "later");
  },

  async "the form for a sandbox says what the broker lacks"(page) {
    await follow(page, "Sandboxes");
    await follow(page, "New sandbox");
    await see(page, "New sandboxes need Claude Code");
  },
});
