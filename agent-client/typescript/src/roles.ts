/** The two kinds of member, and where each finds its broker and credentials. */
import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { env } from "node:process";

import { Member } from "./member.js";
import { ShoalError, type Status } from "./records.js";
import { Transport } from "./transport.js";

const PATIENCE_MS = 30_000;
const PATIENCE_IN_SANDBOX_MS = 600_000;

/** What is not given comes from the environment. */
export interface OrchestratorOptions {
  url?: string;
  session?: string;
  token?: string;
  /** How long a call waits for a lost broker. */
  patienceMs?: number;
}

export interface AgentOptions extends OrchestratorOptions {
  name?: string;
}

function required(given: string | undefined, variable: string): string {
  const value = given || env[variable];
  if (!value) throw new ShoalError("invalid_params", `Missing ${variable}`);
  return value;
}

const dataDirectory = () => env.SHOAL_DATA_DIR || `${env.XDG_STATE_HOME || `${homedir()}/.local/state`}/shoal`;

function apiKey(): string {
  try {
    return env.SHOAL_API_KEY || readFileSync(`${dataDirectory()}/api-key`, "utf8").trim();
  } catch (cause) {
    throw new ShoalError("invalid_params", `Missing SHOAL_API_KEY, and ${String(cause)}`);
  }
}

function lead(options: OrchestratorOptions): Transport {
  const url = options.url || env.SHOAL_URL || `unix://${dataDirectory()}/run/broker.sock`;
  const patienceMs = options.patienceMs ?? PATIENCE_MS;
  return new Transport({ ...options, url, token: options.token || apiKey(), patienceMs });
}

export class Agent extends Member {
  constructor(options: AgentOptions = {}) {
    // A spawned agent has the broker's socket, and knows that a broker will be there again.
    const socket = options.url ? undefined : env.SHOAL_SOCKET;
    const settings = {
      url: socket ? `unix://${socket}` : required(options.url, "SHOAL_URL"),
      session: required(options.session, "SHOAL_SESSION"),
      name: required(options.name, "SHOAL_AGENT"),
      token: required(options.token, "SHOAL_TOKEN"),
      patienceMs: options.patienceMs ?? (socket ? PATIENCE_IN_SANDBOX_MS : PATIENCE_MS),
      expectsBroker: Boolean(socket),
    };
    super(new Transport(settings), settings.session, settings.name);
  }

  async complete(summary = "", { status = "success" }: { status?: Status } = {}): Promise<void> {
    await this.call("sandbox.complete", { status, summary });
  }
}

export class Orchestrator extends Member {
  /** Leads a session that exists, by default with the API key and on the user's own broker. */
  constructor(options: OrchestratorOptions = {}) {
    const session = required(options.session, "SHOAL_SESSION");
    super(lead({ ...options, session }), session, "orchestrator");
  }

  /** Makes a session and leads it. */
  static async create({ session, ...options }: OrchestratorOptions = {}): Promise<Orchestrator> {
    const { sessionId } = await lead(options).call<{ sessionId: string }>("session.create", { sessionId: session });
    const settings = { ...options, session: sessionId, expectsBroker: true };
    return new Orchestrator(settings);
  }

  /** Gives a mailbox to an agent that Shoal does not run, and gives back its token. */
  async register(name: string): Promise<string> {
    return (await this.call<{ token: string }>("session.register", { name, sandboxId: name })).token;
  }

  /** Closes the session, which cancels every agent that has no result. */
  async close(): Promise<void> {
    await this.call("session.close");
  }
}
