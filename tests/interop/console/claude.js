// The query box with the real Claude Code, whose model test_console.py has scripted.
import assert from "node:assert/strict";
import { follow, inBrowser, query, see, signIn } from "./browser.js";

const conversation = (page) => page.getByRole("log", { name: "Conversation" });

await inBrowser({
  async "a tool call, its result and the answer each appear once"(page) {
    await signIn(page);
    await follow(page, "A talk");
    await query(page, "Where are you?");
    await see(conversation(page), "Turns: 2");
    const shown = await conversation(page).locator("p, summary").allTextContents();
    assert.deepEqual(shown, ["Where are you?", 'Bash {"command":"pwd"}', "Result /workspace", "That is where I am."]);
  },

  async "the conversation goes on"(page) {
    await query(page, "And now?");
    await see(conversation(page), "I still am.");
  },
});
