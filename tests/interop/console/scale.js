// A session of 1,000 agents and 100,000 events. It asserts that the page stays small, and only prints how fast it was.
import assert from "node:assert/strict";
import { call, callAll, callOutsideSession, follow, inBrowser, press, see, signIn, url } from "./browser.js";

const [AGENTS, EVENTS] = [1000, 100000];
const names = Array.from({ length: AGENTS }, (_, index) => `agent-${index}`);
const events = (page) => page.getByRole("listbox", { name: "Events" });

await callOutsideSession("session.create", { sessionId: "s" });
await callAll(names.map((name) => ["session.register", { name, sandboxId: "x" }]));
for (let round = 0; round < EVENTS / AGENTS - 1; round++) {
  const sends = names.map((to) => ["message.send", { to, type: "note", payload: `round ${round} of the work` }]);
  await callAll(sends, { as: names[round] });
}

/** Has the page take a step in each of 120 frames. */
async function timeFrames(page, label, selector, property, stride) {
  const times = await page.locator(selector).evaluate(
    async (element, [name, step]) => {
      const taken = [];
      for (let frame = 1, last = await new Promise(requestAnimationFrame); frame <= 120; frame++) {
        element[name] = frame * step;
        element.dispatchEvent(new Event("input"));
        taken.push(-last + (last = await new Promise(requestAnimationFrame)));
      }
      return taken.sort((one, other) => one - other);
    },
    [property, stride],
  );
  console.log(`figure: ${label}: median frame ${times[60].toFixed(1)} ms, slowest ${times[119].toFixed(1)} ms`);
}

await inBrowser({
  async "it all loads, and the page holds only what is in view"(page) {
    await signIn(page, "sessions");
    const started = performance.now();
    await page.goto(`${url}/#/sessions/s`);
    await see(page, "100,001 / 100,001");
    console.log(`figure: loading: ${Math.round(performance.now() - started)} ms`);
    await see(events(page), "agent-98 → agent-999");
    assert.ok((await page.locator("body *").count()) < 500);
    const { usedSize } = await (await page.context().newCDPSession(page)).send("Runtime.getHeapUsage");
    console.log(`figure: heap: ${Math.round(usedSize / 1e6)} MB`);
  },

  async "the last lane is reached by keyboard, and is live"(page) {
    await page.getByRole("listbox", { name: "Agents" }).press("End");
    await see(page, "Open agent-999");
    await call("message.send", { to: "agent-999", type: "note", payload: "one more" }, { as: "agent-0" });
    await see(events(page), "one more");
    assert.equal(await events(page).getByRole("option").last().getAttribute("aria-setsize"), "101");
    await press(page, "Show all");
  },

  async "it is scrolled and scrubbed"(page) {
    await timeFrames(page, "scrolling lanes", ".lanes .virtual", "scrollTop", 290);
    await timeFrames(page, "scrolling events", ".events .virtual", "scrollTop", 24000);
    for (let times = 0; times < 5; times++) await press(page, "Zoom out");
    await timeFrames(page, "scrubbing, zoomed out", "[type=range]", "value", 800);
    await see(page, "96,000 / 100,002");
  },

  async "the table of agents is paged and searched"(page) {
    await follow(page, "Agents");
    await see(page, "1–50 of 1,000");
    await press(page, "Next");
    await see(page, "51–100 of 1,000");
    await page.getByLabel("Search").fill("agent-777");
    await see(page.getByRole("table"), "agent-777");
    assert.equal(await page.getByRole("row").count(), 2);
  },
});
