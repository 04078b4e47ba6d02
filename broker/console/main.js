/** Shows the login, or the page that the address names. */
/** @import { Child, Visit } from "./core/types.js" */
import { currentAddress } from "./core/address.js";
import { fill } from "./core/dom.js";
import { storedKey } from "./core/key.js";
import { applyPreferences } from "./core/preferences.js";
import { disconnect } from "./core/rpc.js";
import { agentPage, standalonePage } from "./pages/agent.js";
import { dashboardPage } from "./pages/dashboard.js";
import { Frame, missingPage } from "./pages/frame.js";
import { inboxPage } from "./pages/inbox.js";
import { loginPage } from "./pages/login.js";
import { newSandboxPage } from "./pages/new_sandbox.js";
import { sandboxPage } from "./pages/sandbox.js";
import { sandboxesPage } from "./pages/sandboxes.js";
import { sessionPage } from "./pages/session.js";
import { sessionsPage } from "./pages/sessions.js";
import { skillsPage } from "./pages/skills.js";
import { workspacePage, workspacesPage } from "./pages/workspaces.js";

/** @type {[pattern: string[], page: (visit: Visit) => Child][]} */
const ROUTES = [
  [[], dashboardPage],
  [["sessions"], sessionsPage],
  [["sessions", "*"], sessionPage],
  [["sessions", "*", "agents", "*"], agentPage],
  [["inbox"], inboxPage],
  [["sandboxes"], sandboxesPage],
  [["sandboxes", "new"], newSandboxPage],
  [["sandboxes", "*"], sandboxPage],
  [["sandboxes", "named", "*"], standalonePage],
  [["workspaces"], workspacesPage],
  [["workspaces", "*"], workspacePage],
  [["skills"], skillsPage],
];

let signedIn = new AbortController();

/** @param {Frame} frame @param {AbortSignal} signal */
function show(frame, signal) {
  const { path, query } = currentAddress();
  const fits = (/** @type {string[]} */ pattern) =>
    pattern.length === path.length && pattern.every((part, index) => part === "*" || part === path[index]);
  const [pattern, page] = ROUTES.find(([each]) => fits(each)) ?? [[], missingPage];
  frame.show(path[0], page({ names: path.filter((_, index) => pattern[index] === "*"), query, signal }));
}

function restart() {
  signedIn.abort();
  signedIn = new AbortController();
  if (storedKey() === null) {
    disconnect();
    fill(document.body, loginPage());
    document.querySelector("input")?.focus();
    return;
  }
  const { signal } = signedIn;
  const frame = new Frame(signal);
  let visit = new AbortController();
  const navigate = () => {
    visit.abort();
    visit = new AbortController();
    show(frame, visit.signal);
  };
  signal.addEventListener("abort", () => visit.abort());
  addEventListener("hashchange", navigate, { signal });
  fill(document.body, frame.element);
  navigate();
}

applyPreferences();
addEventListener("shoal:restart", restart);
restart();
