// The official MCP servers, with the same tools: node mcp_server.js older|newer|both stdio|http|http-json
// Over HTTP it prints its port, wants a bearer token, and then prints each thing of note that happens.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { Readable } from "node:stream";

const [generation, transport] = process.argv.slice(2);
const note = (line) => transport === "stdio" || console.log(line);
const text = (words) => ({ content: [{ type: "text", text: words }] });
const NOTHING = { type: "object" };
const GREETING = { type: "object", properties: { name: { type: "string", "x-mcp-header": "Name" } }, required: ["name"] };
const sessions = new Map();

const tools = {
  greet: [GREETING, ({ name }) => ({ ...text(`Hello, ${name}`), structuredContent: { size: name.length } })],
  fail: [NOTHING, () => ({ ...text("the disk is full"), isError: true })],
  hang: [NOTHING, (_, signal) => new Promise(() => signal.addEventListener("abort", () => note("cancelled")))],
  forget: [NOTHING, () => (sessions.clear(), text("forgotten"))],
};

async function olderServer() {
  const { Server } = await import("@modelcontextprotocol/sdk/server/index.js");
  const types = await import("@modelcontextprotocol/sdk/types.js");
  const server = new Server({ name: "older", version: "1" }, { capabilities: { tools: {} } });
  const listed = Object.entries(tools).map(([name, [inputSchema]]) => ({ name, inputSchema }));
  server.setRequestHandler(types.ListToolsRequestSchema, () => ({ tools: listed }));
  server.setRequestHandler(types.CallToolRequestSchema, async ({ params }, extra) => {
    if (transport !== "http-json") await extra.sendRequest({ method: "ping" }, types.EmptyResultSchema);
    return tools[params.name][1](params.arguments, extra.signal);
  });
  return server;
}

async function olderHandler() {
  const { WebStandardStreamableHTTPServerTransport } = await import(
    "@modelcontextprotocol/sdk/server/webStandardStreamableHttp.js"
  );
  // Loading the SDK takes seconds on a busy machine, which would count against the first request's timeout.
  await olderServer();
  return async (request) => {
    const id = request.headers.get("mcp-session-id");
    if (id) return sessions.get(id)?.handleRequest(request) ?? new Response(null, { status: 404 });
    const session = new WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      enableJsonResponse: transport === "http-json",
      onsessioninitialized: (made) => sessions.set(made, session),
      onsessionclosed: () => note("closed"),
    });
    await (await olderServer()).connect(session);
    return session.handleRequest(request);
  };
}

async function newerFactory() {
  const { McpServer, fromJsonSchema } = await import("@modelcontextprotocol/server");
  return () => {
    const server = new McpServer({ name: "newer", version: "2" });
    for (const [name, [schema, run]] of Object.entries(tools))
      server.registerTool(name, { inputSchema: fromJsonSchema(schema) }, (input, { mcpReq }) => run(input, mcpReq.signal));
    return server;
  };
}

async function newerHandler() {
  const { createMcpHandler } = await import("@modelcontextprotocol/server");
  return createMcpHandler(await newerFactory(), { legacy: generation === "newer" ? "reject" : "stateless" }).fetch;
}

function listen(handle) {
  const server = createServer(async (incoming, outgoing) => {
    if (incoming.headers.authorization !== "Bearer sesame") return outgoing.writeHead(401).end(`not ${incoming.headers.authorization}`);
    const gone = new AbortController();
    outgoing.on("close", () => outgoing.writableFinished || gone.abort());
    const { method, headers } = incoming;
    const body = method === "POST" ? Readable.toWeb(incoming) : undefined;
    const response = await handle(new Request("http://127.0.0.1/", { method, headers, body, duplex: "half", signal: gone.signal }));
    outgoing.writeHead(response.status, Object.fromEntries(response.headers));
    if (response.body) Readable.fromWeb(response.body).pipe(outgoing);
    else outgoing.end();
  });
  server.listen(0, "127.0.0.1", () => console.log(server.address().port));
}

if (transport !== "stdio") {
  listen(await (generation === "older" ? olderHandler() : newerHandler()));
} else if (generation === "older") {
  const { StdioServerTransport } = await import("@modelcontextprotocol/sdk/server/stdio.js");
  await (await olderServer()).connect(new StdioServerTransport());
} else {
  const { serveStdio } = await import("@modelcontextprotocol/server/stdio");
  serveStdio(await newerFactory(), { legacy: generation === "newer" ? "reject" : "serve" });
}
