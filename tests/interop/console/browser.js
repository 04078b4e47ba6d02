// Chromium on the console of the broker that test_console.py has started, and that broker's methods.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

export const { SHOAL_URL: url, SHOAL_API_KEY: key } = process.env;
export const HOSTILE = `<img src=x onerror="document.title='owned'"><script>document.title='owned'</script>`;
const PATIENCE_MS = 60000;
const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

/** Several calls in one request, each as [method, params]. */
export async function callAll(calls, { session = "s", as } = {}) {
  const identity = { ...(session && { "X-Session-Id": session }), ...(as && { "X-Sandbox-Name": as }) };
  const headers = { Authorization: `Bearer ${key}`, "X-Shoal-Protocol": "2", Connection: "close", ...identity };
  const requests = calls.map(([method, params], id) => ({ jsonrpc: "2.0", id, method, params }));
  const markBigInt = (_, value) => (typeof value === "bigint" ? `${value}n` : value);
  const body = JSON.stringify(requests, markBigInt).replace(/"(\d+)n"/g, "$1");
  const replies = await (await fetch(`${url}/rpc`, { method: "POST", headers, body })).json();
  return [replies].flat().map(({ result, error }) => result ?? assert.fail(error.message));
}

export async function call(method, params, caller) {
  return (await callAll([[method, params]], caller))[0];
}

export const callOutsideSession = (method, params) => call(method, params, { session: null });

/** Has the test kill or start the broker. */
export async function orderBroker(order) {
  const lines = createInterface({ input: process.stdin });
  console.log(`broker: ${order}`);
  await once(lines, "line");
  lines.close();
}

export async function signIn(page, address = "") {
  await page.goto(`${url}/#/${address}`);
  await page.getByLabel("API key").fill(key);
  await page.keyboard.press("Enter");
  await page.getByRole("navigation", { name: "Pages" }).waitFor();
}

export const press = (scope, name) => scope.getByRole("button", { name, exact: true }).click();
export const follow = (scope, name) => scope.getByRole("link", { name, exact: true }).first().click();
export const see = (scope, text) => scope.getByText(text).first().waitFor();

export async function query(page, prompt) {
  await page.locator("form:not([aria-busy])").waitFor();
  await page.getByLabel("Prompt").fill(prompt);
  await press(page, "Send");
}

/** No element came of HOSTILE, which is there as text. */
export async function seeHostileAsText(page, scope = page) {
  await see(scope, "<img src=x onerror=");
  assert.equal(await page.locator("main img, main script, dialog img").count(), 0);
}

async function watch(context, troubles) {
  await context.exposeFunction("reportViolation", (text) => troubles.push(text));
  await context.addInitScript(() =>
    addEventListener("securitypolicyviolation", (event) =>
      window.reportViolation(`violates ${event.violatedDirective}`),
    ),
  );
  context.on("weberror", (error) => troubles.push(error.error().stack));
  context.on("page", (page) =>
    page.on("websocket", (socket) => socket.url().includes(key) && troubles.push("the key is in a URL")),
  );
  context.on(
    "request",
    (request) => request.url().startsWith(`${url}/`) || troubles.push(`asked for ${request.url()}`),
  );
}

/** Runs the steps in order on one page. An exception, a policy violation or a request to elsewhere fails the step. */
export async function inBrowser(steps, options = {}) {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: FLAGS });
  const context = await browser.newContext({ locale: "en-US", viewport: { width: 1280, height: 900 }, ...options });
  const troubles = [];
  context.setDefaultTimeout(PATIENCE_MS);
  await watch(context, troubles);
  const page = await context.newPage();
  try {
    for (const [name, step] of Object.entries(steps)) {
      console.log(name);
      await step(page, troubles);
      assert.deepEqual(troubles, []);
    }
  } catch (error) {
    console.log(troubles, (await page.locator("body").innerText()).slice(0, 3000));
    throw error;
  } finally {
    await browser.close();
  }
}
