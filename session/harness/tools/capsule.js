// The inside of a capsule. It guards nothing: the code can do whatever this can, and the broker checks every call.
// Standard input has the task and then the answers, a line each. A line of output that starts with MARK is a message.
const MARK = "\x1e";
const waiting = new Map();
let lastId = 0;

function send(message) {
  process.stdout.write(`${MARK}${JSON.stringify(message)}\n`);
}

function call(method, params) {
  const answered = new Promise((resolve, reject) => {
    send({ id: ++lastId, method, params });
    waiting.set(lastId, { resolve, reject });
  });
  // Code often logs without waiting.
  answered.catch(() => {});
  return answered;
}

function settle({ id, result, error }) {
  const { resolve, reject } = waiting.get(id);
  waiting.delete(id);
  if (error) reject(Object.assign(new Error(error.message), { code: error.reason }));
  else resolve(result);
}

function encode(data) {
  if (data instanceof ArrayBuffer || data instanceof Uint8Array) return Buffer.from(data).toString("base64");
  return Buffer.from(typeof data === "string" ? data : JSON.stringify(data ?? null)).toString("base64");
}

function fetchText(url, init = {}) {
  const headers = Object.fromEntries(new Headers(init.headers));
  return call("http.fetch", { url: String(url), method: init.method, headers, data: init.body && encode(init.body) });
}

const search = {
  search: (query) => call("search.query", { query }),
  fetchText,
  fetchJson: async (url, init) => JSON.parse(await fetchText(url, init)),
};
const workspace = {
  read: (path) => call("workspace.read", { path }),
  write: (path, data) => call("workspace.write", { path, data: encode(data) }),
  append: (path, data) => call("workspace.append", { path, data: encode(data) }),
  list: () => call("workspace.list", {}),
  query: () => call("workspace.query", {}),
};
const runtime = {
  log: (level, message) => call("runtime.log", { level, message: String(message) }),
  artifact: (name, data, metadata) => call("runtime.artifact", { name, data: encode(data), mediaType: metadata?.mediaType }),
};
const tools = {
  list: () => call("tools.list", {}),
  use: (request) => call("tools.use", request),
};

function giveUp(error) {
  send({ method: "thrown", params: String(error) });
}

async function run({ code, input }) {
  const bindings = {
    ctx: { input, search, workspace, runtime, tools },
    SANDBANK_SEARCH: search,
    SANDBANK_WORKSPACE: workspace,
    SANDBANK_RUNTIME: runtime,
    SANDBANK_TOOLS: tools,
  };
  const AsyncFunction = run.constructor;
  const result = await new AsyncFunction(...Object.keys(bindings), code)(...Object.values(bindings));
  send({ method: "returned", params: result ?? null });
}

process.on("uncaughtException", giveUp);
import("node:readline").then(({ createInterface }) => {
  createInterface({ input: process.stdin }).on("line", (line) => {
    const message = JSON.parse(line);
    if ("code" in message) run(message).catch(giveUp);
    else settle(message);
  });
});
