// Connects one of the official MCP clients, by the generation and the transport named on the command line.
// The last argument is shoal-agent, and the variable AGENTS holds what each agent was invited with.
const [generation, transportName, server] = process.argv.slice(2);
const isNewer = generation === "newer";

async function load() {
  const paths = isNewer
    ? ["client", "client/stdio"]
    : ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"];
  const modules = await Promise.all(paths.map((path) => import(`@modelcontextprotocol/${path}`)));
  return Object.assign({}, ...modules);
}

export async function connect(name) {
  const { Client, StdioClientTransport, StreamableHTTPClientTransport } = await load();
  const { environment, url, headers } = JSON.parse(process.env.AGENTS)[name];
  const transport =
    transportName === "stdio"
      ? new StdioClientTransport({ command: server, args: ["mcp", "--lease", "2s"], env: environment })
      : new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } });
  const options = isNewer ? { versionNegotiation: { mode: { pin: "2026-07-28" } } } : {};
  const client = new Client({ name: "interop", version: "1" }, options);
  await client.connect(transport);

  const call = (tool, args = {}, more = {}) => {
    const params = { name: tool, arguments: args };
    return isNewer ? client.callTool(params, more) : client.callTool(params, undefined, more);
  };
  const use = async (...given) => {
    const { content, isError } = await call(...given);
    return (isError ? "error: " : "") + content[0].text;
  };
  return { client, use, isNewer, transportName };
}
