/** What the broker sends, as far as the console reads it, and the few shapes that every page shares. */

export type Child = Node | string | number | false | null | undefined | Child[];

/** A page lives until `signal` aborts. `names` are the variable parts of its path. */
export interface Visit {
  names: string[];
  query: Record<string, string | undefined>;
  signal: AbortSignal;
}

/** Without `sessionId`, a standalone sandbox. */
export interface SandboxAddress {
  sessionId?: string;
  name: string;
}

export interface Usage {
  turns: number;
  inputTokens: number;
  outputTokens: number;
  cost?: number;
}

export interface Agent {
  name: string;
  state: string;
  provider?: string;
  parent?: string;
  workspace?: string;
  branch?: string;
  joinedAt: string;
  ageMs: number;
  mail: number;
  parked: number;
  usage?: Usage;
  completion?: { status: string; reason: string; summary: string };
}

export interface SessionSummary {
  sessionId: string;
  state: string;
  createdAt?: string;
  agentCount?: number;
  sandboxCount?: number;
  mailCount?: number;
  questionCount?: number;
}

export interface Session extends SessionSummary {
  agents: Agent[];
  lastEventSeq: number;
  usage: Usage;
}

export interface SessionEvent {
  seq: number;
  type: string;
  timestamp: string;
  name?: string;
  from?: string;
  to?: string | null;
  worker?: string;
  changedBy?: string;
  id?: number;
  key?: string;
  queue?: string;
  topic?: string;
  state?: string;
  status?: string;
  reason?: string;
  summary?: string;
  failure?: string;
  provider?: string;
  priority?: string;
  messageType?: string;
  omittedBytes?: number;
  payload?: unknown;
  value?: unknown;
  outcome?: unknown;
  data?: Record<string, unknown> | null;
}

export interface Question {
  id: number;
  from: string;
  type?: string;
  payload: unknown;
  timestamp: string;
}

export interface Task {
  id: number;
  key?: string;
  state: string;
  attempt: number;
  worker?: string;
  payload: unknown;
  result?: unknown;
  error?: unknown;
}

export type Queue = { queue: string } & Record<"waiting" | "ready" | "leased" | "done" | "failed" | "skipped", number>;

export interface Sandbox {
  name: string;
  state: string;
  provider: string;
  createdAt: string;
  expiresAt?: string;
  /** Its adapter, if it has one. */
  agent?: string;
  reason?: string;
}

export interface Entry {
  path: string;
  name: string;
  type: string;
  size: number;
  modifiedAt?: string;
  target?: string;
}

export interface Change {
  path: string;
  kind: string;
  type: string;
  patch?: string;
}

export interface Checkpoint {
  id: string;
  ref: string;
  label?: string;
  createdAt: string;
}

export interface Branch {
  branch: string;
  state: string;
  conflictCount: number;
}

export interface Piece {
  data?: string;
  omittedBytes?: number;
}

export interface Ending {
  exitCode?: number;
  signal?: number;
}

export interface BrokerStatus {
  version: string;
  uptimeMs: number;
  durability: string;
  sandboxes: number;
  connections: number;
  storeError: string | null;
  warnings: string[];
}

/** The result of each method. */
export interface Results {
  "broker.status": BrokerStatus;
  "session.list": { sessions: SessionSummary[]; next?: string };
  "session.get": Session;
  "session.close": unknown;
  "events.read": { events: SessionEvent[]; cursor: number; ended?: boolean };
  "message.send": { warning?: string };
  "message.broadcast": { warning?: string };
  "question.inbox": { questions: Question[] };
  "question.reply": unknown;
  "context.keys": { keys: string[] };
  "context.get": { value: unknown; version: number };
  "queue.list": { queues: Queue[] };
  "queue.tasks": { tasks: Task[]; next?: number };
  "queue.retry": unknown;
  "sandbox.list": { sandboxes: Sandbox[] };
  "sandbox.get": Sandbox;
  "sandbox.kill": unknown;
  "sandbox.logs": { pieces: Piece[]; offset: number; ended?: boolean };
  "sandbox.execStart": unknown;
  "sandbox.execStream": { pieces: Piece[]; offset: number; inputOffset: number; ending?: Ending };
  "workspace.names": { workspaces: { workspace: string; createdAt?: string }[] };
  "workspace.stat": Entry;
  "workspace.list": { entries: Entry[]; next?: string };
  "workspace.read": Entry & { data?: string };
  "workspace.query": { rows: unknown[]; nextOffset?: number };
  "workspace.diff": { entries: Change[]; next?: string };
  "workspace.checkpoint": unknown;
  "workspace.rollback": unknown;
}

/** AgentBox's shapes. */
export interface Listing<Row> {
  data: Row[];
  total: number;
}

export interface Container {
  id: string;
  task: string;
  status: string;
  docker_id: string | null;
  skill_repos: string;
  skill_ids: string;
  cpu_limit: string;
  memory_limit: string;
  idle_timeout: number;
  max_lifetime: number;
  created_at: string;
  last_activity: string;
  progress: number | null;
  current_step: string | null;
  reason?: string;
  summary?: string;
}

export interface Skill {
  id: string;
  name: string;
  description: string;
  updated_at: string;
}

export interface Block {
  text?: string;
  thinking?: string;
  name?: string;
  input?: unknown;
  content?: unknown;
}

export interface QueryMessage {
  message?: string | { content: string | Block[] };
  event?: { delta?: { text?: string } };
  session_id?: string;
  is_error?: boolean;
  result?: string;
  subtype?: string;
  num_turns?: number;
  duration_ms?: number;
  total_cost_usd?: number;
}
