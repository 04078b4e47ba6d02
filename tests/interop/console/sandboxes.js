// AgentBox's pages. The `claude` here runs its prompt as a shell script.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { follow, HOSTILE, inBrowser, key, orderBroker, press, query, see, seeHostileAsText, url } from "./browser.js";

const dialog = (page) => page.getByRole("dialog");
const conversation = (page) => page.getByRole("log", { name: "Conversation" });
const log = (page) => page.getByRole("log", { name: "Logs" });

async function deleteTheOnlyRow(page) {
  await page.getByRole("button", { name: "Delete" }).click();
  await press(dialog(page), "Delete");
}

await inBrowser({
  async "a wrong key is refused, and the right one is kept for the tab alone"(page) {
    await page.goto(url);
    await page.getByLabel("API key").fill("wrong");
    await press(page, "Sign in");
    await see(page.getByRole("alert"), "not this broker's API key");
    await page.getByLabel("API key").fill(` ${key} `);
    await press(page, "Sign in");
    await see(page, "No sandboxes yet");
    await page.reload();
    await see(page, "No sessions yet");
    assert.equal(await page.evaluate(() => localStorage.length), 0);
  },

  async "a file that is no skill is refused with the cause"(page) {
    await follow(page, "Skills");
    const [chooser] = await Promise.all([page.waitForEvent("filechooser"), press(page, "Choose a file")]);
    await chooser.setFiles({ name: "broken.zip", mimeType: "application/zip", buffer: Buffer.from("PK\x03\x04\0") });
    await press(dialog(page), "Upload");
    await see(dialog(page).getByRole("alert"), /\w+/);
    await page.keyboard.press("Escape");
  },

  async "a skill is dropped, edited and searched for"(page) {
    const pack = (bytes) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([new Uint8Array(bytes)], "pdf.zip"));
      return transfer;
    };
    const dataTransfer = await page.evaluateHandle(pack, [...(await readFile("pdf.zip"))]);
    await page.getByText("Drop a skill").dispatchEvent("drop", { dataTransfer });
    await press(dialog(page), "Upload");
    await see(page.getByRole("table"), "About pdf");
    await press(page, "Edit pdf");
    await page.getByLabel("Description").fill(HOSTILE);
    await press(page, "Save");
    await seeHostileAsText(page, page.getByRole("table"));
    await page.getByLabel("Search").fill("absent");
    await see(page, "Nothing matches");
  },

  async "the form names what is wrong, keeps what was typed, and then creates a sandbox"(page) {
    await follow(page, "Sandboxes");
    await follow(page, "New sandbox");
    await page.getByLabel("Task").fill(HOSTILE);
    await page.getByLabel("pdf").check();
    await page.getByLabel("Environment").fill("\n# a comment\nGREETING");
    await press(page, "Create");
    await see(page, "Line 3 of the environment");
    await page.getByLabel("Environment").fill('export GREETING="hello there"\n');
    await page.getByLabel("Memory").fill("plenty");
    await press(page, "Create");
    await see(page.getByRole("alert"), "memory_limit");
    await page.getByLabel("Memory").clear();
    await press(page, "Create");
    await see(page.locator(".badge"), "Running");
    await seeHostileAsText(page, page.getByRole("heading"));
  },

  async "a query streams, with its options, and its log is live"(page) {
    await page.getByLabel("Model").fill("tiny");
    await page.getByLabel("Turn limit").fill("7");
    await query(page, `say "$GREETING" $(ls skills) "$*"; echo "to the log: $((6 * 7))" >&2; sleep 600`);
    await see(conversation(page), /hello there pdf .*--model.tiny.*--max-turns.7/);
    await see(log(page), "to the log: 42");
    await press(page, "Stop");
    await see(conversation(page), "Stopped.");
  },

  async "the next query resumes the last one that ended, and a failure is shown"(page) {
    await query(page, `say "$(printf '<%s src=x onerror=alert(1)>' img)"; result`);
    await seeHostileAsText(page, conversation(page));
    await query(page, `say "$*"; exit 3`);
    await see(conversation(page), /--resume.s/);
    await see(conversation(page).locator(".notice"), "3");
  },

  async "the log comes back whole after a crash of the broker"(page) {
    await orderBroker("kill");
    await see(page, "Reconnecting…");
    await orderBroker("start");
    await page.getByText("Reconnecting…").waitFor({ state: "detached" });
    await query(page, `echo "again: $((6 * 7))" >&2; result`);
    await see(log(page), "again: 42");
    assert.equal((await log(page).textContent()).match(/to the log: 42/g).length, 1);
  },

  async "it has a terminal"(page) {
    await follow(page, "Terminal");
    await press(page, "New shell");
    await page.keyboard.type("echo $GREETING\n");
    await see(page, "hello there");
  },

  async "the list is filtered, and the sandbox and the skill are deleted"(page) {
    await follow(page, "Dashboard");
    await follow(page, "Failed 0");
    await see(page, "Nothing matches");
    await page.getByLabel("State").selectOption("Running");
    await deleteTheOnlyRow(page);
    await see(page, "Nothing matches");
    await follow(page, "Skills");
    await deleteTheOnlyRow(page);
    await see(page, "No skills yet");
  },

  async "a key that has stopped working leads back to the login"(page) {
    await page.evaluate(() => sessionStorage.setItem("shoal.key", "withdrawn"));
    await page.reload();
    await page.getByLabel("API key").fill(key);
    await page.getByLabel("Remember").check();
    await press(page, "Sign in");
    await see(page, "No skills yet");
    assert.equal(await page.evaluate(() => localStorage.getItem("shoal.key")), key);
    await press(page, "Sign out");
    await page.getByLabel("API key").waitFor();
    assert.equal(await page.evaluate(() => localStorage.length + sessionStorage.length), 0);
  },
});
