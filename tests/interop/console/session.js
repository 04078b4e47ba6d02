import assert from "node:assert/strict";
import {
  call,
  callAll,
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

const ODD_SESSION = "night run/#1?&%";
const approvals = [];
const events = (page) => page.getByRole("listbox", { name: "Events" });
const lanes = (page) => page.getByRole("listbox", { name: "Agents" });
const ask = async (params) => (await call("question.ask", { to: "human", ...params }, { as: "ann" })).id;
const answerTo = async (id) => (await call("question.wait", { id, wait: 30000 }, { as: "ann" })).answer.payload;

async function tabTo(page, control) {
  await control.waitFor();
  for (let presses = 0; !(await control.evaluate((each) => each === document.activeElement)); presses++) {
    assert.ok(presses < 40, "Tab never reaches it");
    await page.keyboard.press("Tab");
  }
}

await inBrowser({
  async "with nothing there, pages say what to do"(page) {
    await signIn(page, "sessions");
    await see(page, "shoal run team.yaml");
    await follow(page, "Inbox");
    await see(page, "Nothing waits for you");
    await page.goto(`${url}/#/sessions/absent`);
    await see(page, "Not found");
    await page.goto(`${url}/#/nowhere`);
    await see(page, "There is no such page");
  },

  async "a session's id may be any text"(page) {
    await callOutsideSession("session.create", { sessionId: ODD_SESSION });
    await follow(page, "Sessions");
    await follow(page, ODD_SESSION);
    await see(events(page), "session.created");
  },

  async "events that are no longer kept are told of, and their agents still have lanes"(page) {
    const there = { session: ODD_SESSION };
    await call("session.register", { name: "early", sandboxId: "x" }, there);
    await call("sandbox.complete", {}, { ...there, as: "early" });
    await callAll(Array(300).fill(["context.set", { key: "noise" }]), there);
    await page.reload();
    await see(page, "are no longer kept");
    await see(lanes(page).getByRole("option", { name: "early" }), "Success");
  },

  async "lanes and messages appear live, and hostile text is text"(page) {
    await callOutsideSession("session.create", { sessionId: "s" });
    await page.goto(`${url}/#/sessions/s`);
    await see(events(page), "session.created");
    for (const name of ["ann", "bob", HOSTILE]) await call("session.register", { name, sandboxId: "x" });
    await call("message.send", { to: "bob", type: "note", payload: HOSTILE }, { as: "ann" });
    await seeHostileAsText(page, lanes(page));
    await events(page).getByText("ann → bob").click();
    await see(page.locator(".details"), "messageType");
    await seeHostileAsText(page, page.locator(".details"));
  },

  async "the message is drawn from one lane to the other, and a click picks it"(page) {
    await events(page).press("Escape");
    await page.locator(".details").waitFor({ state: "hidden" });
    const inkBetweenLanes = await page.waitForFunction(() => {
      const canvas = document.querySelector("canvas");
      const { data } = canvas.getContext("2d").getImageData(0, 100, canvas.width, 1);
      const found = data.findIndex((blue, index) => index % 4 === 2 && blue - data[index - 2] > 100);
      return found > 0 && Math.floor(found / 4);
    });
    await page.locator("canvas").click({ position: { x: await inkBetweenLanes.jsonValue(), y: 100 } });
    await seeHostileAsText(page, page.locator(".details"));
  },

  async "a steer reaches its agent"(page) {
    await press(page, "Steer");
    await page.getByLabel("Recipient").selectOption("ann");
    await page.getByRole("textbox", { name: "Message" }).fill("Leave the schema alone.");
    await press(page, "Send");
    const { messages } = await call("message.recv", { wait: 30000 }, { as: "ann" });
    assert.deepEqual(
      messages.map(({ payload, priority }) => [payload, priority]),
      [["Leave the schema alone.", "steer"]],
    );
  },

  async "context and queues, with integers kept whole"(page) {
    await call("context.set", { key: "plan", value: HOSTILE });
    await call("context.set", { key: "large", value: 9007199254740993n });
    await call("queue.push", { queue: "files", key: "first", payload: HOSTILE, maxAttempts: 1 });
    const { task } = await call("queue.claim", { queue: "files" }, { as: "bob" });
    await call("queue.fail", { lease: task.lease, error: "it broke" }, { as: "bob" });
    await follow(page, "Context");
    await see(page, "9007199254740993");
    await seeHostileAsText(page);
    await follow(page, "Queues");
    await see(page, "it broke");
    await seeHostileAsText(page);
    await press(page, "Retry failed tasks");
    await see(page.locator(".badge"), "Ready");
  },

  async "a question is answered by keyboard alone, undisturbed by those that arrive meanwhile"(page) {
    const id = await ask({ payload: `Which port? ${HOSTILE}` });
    await tabTo(page, page.getByRole("link", { name: "Inbox 1" }));
    await page.keyboard.press("Enter");
    await seeHostileAsText(page);
    await tabTo(page, page.getByLabel("Your answer"));
    await page.keyboard.type("80");
    const payload = {
      question: "May it run this?",
      tool: "shell",
      input: { command: "rm \u202e-rf build" },
      agent: "ann",
    };
    approvals.push(await ask({ type: "approval", payload }), await ask({ type: "approval", payload }));
    await page.getByRole("button", { name: "Approve" }).nth(1).waitFor();
    await page.keyboard.type("80");
    await page.keyboard.press("Control+Enter");
    assert.equal(await answerTo(id), "8080");
  },

  async "approvals are approved and denied"(page) {
    await see(page, "rm \\u202e-rf build");
    await page.getByRole("button", { name: "Deny" }).last().click();
    assert.equal(await answerTo(approvals[1]), "deny");
    await page.getByRole("button", { name: "Approve" }).first().click();
    assert.equal(await answerTo(approvals[0]), "approve");
    await see(page, "Nothing waits for you");
  },

  async "the timeline goes on after a crash of the broker, with no event twice"(page) {
    await page.goto(`${url}/#/sessions/s`);
    await see(events(page), "question.closed");
    await orderBroker("kill");
    await see(page, "Reconnecting…");
    await orderBroker("start");
    await call("message.send", { to: "ann", type: "note", payload: "after the crash" }, { as: "bob" });
    await see(events(page), "after the crash");
    await page.getByText("Reconnecting…").waitFor({ state: "detached" });
    const { lastEventSeq } = await call("session.get");
    await see(page, `${lastEventSeq} / ${lastEventSeq}`);
  },

  async "lanes and events are walked by keyboard"(page) {
    await tabTo(page, lanes(page));
    for (const key of ["Home", "ArrowDown", "ArrowDown"]) await page.keyboard.press(key);
    await see(page, "Open bob");
    await tabTo(page, events(page));
    await page.keyboard.press("Home");
    await see(page.locator(".details"), /agent.registered.*namebob/);
    await press(page, "Show all");
  },

  async "a closed session is replayed"(page) {
    await press(page, "Close session");
    await press(page.getByRole("dialog"), "Close session");
    await see(page.locator(".badge"), "Closed");
    await page.reload();
    await see(lanes(page), "Cancelled");
    await page.getByLabel("Position").fill("3");
    await lanes(page).getByText("Cancelled").first().waitFor({ state: "detached" });
    assert.equal(await events(page).getByRole("option").count(), 3);
    await page.getByLabel("Speed").selectOption("100");
    await press(page, "Replay");
    await see(events(page), "session.closed");
  },

  async "it fits a narrow screen, and remembers Chinese and the dark theme"(page) {
    await page.setViewportSize({ width: 360, height: 700 });
    await press(page, "Switch theme");
    await press(page, "中文");
    await page.reload();
    for (const view of ["时间线", "智能体", "上下文", "队列"]) {
      await follow(page, view);
      await page.locator(".loading").first().waitFor({ state: "detached" });
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, view);
    }
    assert.equal(await page.evaluate(() => getComputedStyle(document.body).colorScheme), "dark");
  },

  async "the policy is in force, and this test would see it broken"(page, troubles) {
    await assert.rejects(
      page.evaluate((text) => (document.body.innerHTML = text), HOSTILE),
      /TrustedHTML/,
    );
    while (!troubles.length) await page.evaluate(() => new Promise(requestAnimationFrame));
    assert.deepEqual(troubles.splice(0), ["violates require-trusted-types-for"]);
  },
});
