/** Agents and orchestrators for the Shoal message broker. Times are in milliseconds. */
export { AgentBox, AgentBoxError, ApiError, StreamError } from "./agentbox.js";
export * from "./agentbox_types.js";
export { Member } from "./member.js";
export * from "./records.js";
export { Agent, Orchestrator, type AgentOptions, type OrchestratorOptions } from "./roles.js";
