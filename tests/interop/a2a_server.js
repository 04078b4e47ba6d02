// A travel agent made with the official A2A SDK. It takes a binding, a host and a port, and prints what it is asked.
import { randomUUID } from "node:crypto";

import { AgentCard, Message, Task, TaskArtifactUpdateEvent, TaskStatusUpdateEvent } from "@a2a-js/sdk";
import { AgentEvent, DefaultRequestHandler, InMemoryTaskStore } from "@a2a-js/sdk/server";
import { agentCardHandler, jsonRpcHandler, restHandler, UserBuilder } from "@a2a-js/sdk/server/express";
import express from "express";

const [binding, host, port] = process.argv.slice(2);
const saying = (text, ids) => ({ messageId: randomUUID(), role: "ROLE_AGENT", parts: [{ text }], ...ids });
const held = new Map();

function announce(bus, ids, state, text) {
  const status = { state: `TASK_STATE_${state}`, message: text && saying(text, ids) };
  bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ ...ids, status })));
}

function book(bus, ids, city) {
  for (const [index, text] of ["Booked", ": ", city].entries()) {
    const update = { ...ids, artifact: { artifactId: "ticket", parts: [{ text }] }, append: index > 0 };
    bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON(update)));
  }
  announce(bus, ids, "COMPLETED");
}

const executor = {
  async execute({ taskId, contextId, task, userMessage }, bus) {
    const ids = { taskId, contextId };
    const text = userMessage.parts[0].content.value;
    console.log(`asked ${text} by ${userMessage.metadata.from}`);
    if (text === "Hello") return bus.publish(AgentEvent.message(Message.fromJSON(saying("Hi", { contextId }))));
    const status = { state: "TASK_STATE_SUBMITTED" };
    bus.publish(AgentEvent.task(task ?? Task.fromJSON({ id: taskId, contextId, status })));
    announce(bus, ids, "WORKING");
    if (task) return book(bus, ids, text);
    if (text === "Fly") return announce(bus, ids, "INPUT_REQUIRED", "Where to?");
    if (text !== "Hold") return announce(bus, ids, "FAILED", "No such journey");
    const isCanceled = await new Promise((resolve) => held.set(taskId, resolve));
    return isCanceled ? announce(bus, ids, "CANCELED") : book(bus, ids, "at last");
  },
  async cancelTask(taskId) {
    console.log("canceled");
    held.get(taskId)(true);
  },
};

const card = AgentCard.fromJSON({
  name: "Travel",
  description: "Books flights",
  version: "1",
  capabilities: {},
  supportedInterfaces: [
    { url: `${host}:${port}`, protocolBinding: "GRPC", protocolVersion: "1.0" },
    { url: `http://${host}:${port}/agent`, protocolBinding: binding, protocolVersion: "1.0" },
  ],
});
const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
const serve = binding === "JSONRPC" ? jsonRpcHandler : restHandler;
const guard = (request, response, next) =>
  request.headers.authorization === `Bearer ${process.env.TOKEN}` ? next() : response.sendStatus(401);

process.stdin.on("data", () => held.forEach((resolve) => resolve(false)));
express()
  .use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }))
  .use("/agent", guard, serve({ requestHandler, userBuilder: UserBuilder.noAuthentication }))
  .listen(port, host, () => console.log("listening"));
