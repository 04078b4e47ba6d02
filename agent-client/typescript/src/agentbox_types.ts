/** The shapes of AgentBox's API, under the names that its own SDK gives them. Times are in seconds here. */

type Members = Record<string, unknown>;

export type ContainerStatus = "Creating" | "Running" | "Idle" | "Stopping" | "Stopped" | "Failed";

export interface ContainerResponse {
  id: string;
  status: ContainerStatus;
  created_at: string;
  docker_id: string | null;
}

/** All but the first two members are the body of the request. `description` is another name for `task`. */
export type AgentBoxConfig = {
  /** The broker's URL. */
  agentServer: string;
  /** Its API key. */
  token: string;
  skill_ids?: string[];
  skill_repos?: string[];
  skill_branch?: string;
  /** Cores, such as "2" or "0.5". */
  cpu_limit?: string;
  /** Such as "512Mi" or "4Gi". */
  memory_limit?: string;
  idle_timeout?: number;
  max_lifetime?: number;
  env?: Record<string, string>;
  /** Hosts to reach besides the model's and those of the repositories. */
  allow_hosts?: string[];
} & ({ task: string; description?: string } | { task?: string; description: string });

export interface QueryOptions {
  model?: string;
  fallback_model?: string;
  system_prompt?: string;
  append_system_prompt?: string;
  max_turns?: number;
  max_output_tokens?: number;
  max_thinking_tokens?: number;
  max_budget_usd?: number;
  allowed_tools?: string[];
  disallowed_tools?: string[];
  cwd?: string;
  session_id?: string;
  /** The `session_id` of an earlier result. */
  resume?: string;
  continue_conversation?: boolean;
  include_partial_messages?: boolean;
}

export interface TextContent {
  text: string;
}

export interface ThinkingContent {
  thinking: string;
  signature: string;
}

export interface ToolUseContent {
  id: string;
  name: string;
  input: Members;
}

export interface ToolResultContent {
  tool_use_id: string;
  content?: string | unknown[];
  is_error?: boolean;
}

export type ContentBlock = TextContent | ThinkingContent | ToolUseContent | ToolResultContent;

export const isTextContent = (block: ContentBlock): block is TextContent => "text" in block;
export const isThinkingContent = (block: ContentBlock): block is ThinkingContent => "thinking" in block;
export const isToolUseContent = (block: ContentBlock): block is ToolUseContent => "name" in block && "input" in block;
export const isToolResultContent = (block: ContentBlock): block is ToolResultContent => "tool_use_id" in block;

export interface TextDelta {
  type: "text_delta";
  text: string;
}

export interface ThinkingDelta {
  type: "thinking_delta";
  thinking: string;
}

export type Delta =
  | TextDelta
  | ThinkingDelta
  | { type: "signature_delta"; signature: string }
  | { type: "input_json_delta"; partial_json: string };

export const isTextDelta = (delta: Delta): delta is TextDelta => delta.type === "text_delta";
export const isThinkingDelta = (delta: Delta): delta is ThinkingDelta => delta.type === "thinking_delta";

export interface ContentBlockDeltaEvent {
  type: "content_block_delta";
  index: number;
  delta: Delta;
}

export type StreamEvent =
  | ContentBlockDeltaEvent
  | { type: "message_start"; message: { id: string; model: string; role: string } }
  | { type: "content_block_start"; index: number; content_block: { type: string; text?: string; thinking?: string } }
  | { type: "content_block_stop"; index: number }
  | { type: "message_delta"; delta: { stop_reason?: string }; usage?: Members }
  | { type: "message_stop" };

export interface SystemMessage {
  type: "system";
  subtype: string;
  data: unknown;
}

export interface AssistantMessage {
  type: "assistant";
  message: { content: ContentBlock[]; model?: string; usage?: Members; error?: string; parent_tool_use_id?: string };
}

export interface UserMessage {
  type: "user";
  message: { content: string };
}

export interface ToolResultMessage {
  type: "tool_result";
  message: { content: ContentBlock[] };
}

export interface StreamEventMessage {
  type: "stream_event";
  uuid: string;
  session_id: string;
  parent_tool_use_id?: string | null;
  event: StreamEvent;
}

export interface RateLimitMessage {
  type: "rate_limit";
  uuid: string;
  session_id: string;
  rate_limit_info: Members & { status: string; rate_limit_type?: string; utilization?: number };
}

export interface ResultMessage {
  type: "result";
  subtype: string;
  is_error: boolean;
  duration_ms: number;
  duration_api_ms?: number;
  num_turns: number;
  session_id: string;
  total_cost_usd?: number;
  usage?: Members;
  result?: string;
  structured_output?: unknown;
  stop_reason?: string | null;
}

export interface ErrorMessage {
  type: "error";
  message: string;
}

/** AgentBox calls this `Message`, as does "shoal-client/agentbox". Newer versions of Claude Code may add types. */
export type QueryMessage =
  | SystemMessage
  | AssistantMessage
  | UserMessage
  | ToolResultMessage
  | StreamEventMessage
  | RateLimitMessage
  | ResultMessage
  | ErrorMessage;
