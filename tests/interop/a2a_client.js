// Uses a published agent through the official A2A client, over the binding named on the command line.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";

import { ListTasksRequest, SendMessageRequest, TaskState } from "@a2a-js/sdk";
import { ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client";
import { TaskNotCancelableError, TaskNotFoundError, UnsupportedOperationError } from "@a2a-js/sdk/errors";

const [binding, url] = process.argv.slice(2);
const transport = binding === "JSONRPC" ? new JsonRpcTransportFactory() : new RestTransportFactory();
const client = await new ClientFactory({ transports: [transport] }).createFromUrl(url);
const options = { serviceParameters: { Authorization: `Bearer ${process.env.TOKEN}` } };

function request(text, more = {}, configuration = {}) {
  const message = { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text }], ...more };
  return SendMessageRequest.fromJSON({ message, configuration });
}

const textOf = (holder) => holder.parts[0].content.value;

async function gather(stream) {
  const events = [];
  for await (const { payload } of stream) events.push(payload);
  return events;
}

const card = await client.getAgentCard();
assert.equal(card.description, "Tells the weather");
assert.equal(card.securitySchemes.bearer.scheme.value.scheme, "Bearer");
await assert.rejects(client.sendMessage(request("no token")), /Authorization/);

const asking = await client.sendMessage(request("Weather?"), options);
assert.equal(asking.status.state, TaskState.TASK_STATE_INPUT_REQUIRED);
assert.equal(textOf(asking.status.message), "Which city?");

const subscription = client.resubscribeTask({ id: asking.id }, options);
assert.equal((await subscription.next()).value.payload.value.status.state, TaskState.TASK_STATE_INPUT_REQUIRED);
const sent = await gather(client.sendMessageStream(request("Tromsø", { taskId: asking.id }), options));
assert.deepEqual(
  sent.map((event) => event.$case),
  ["task", "statusUpdate", "artifactUpdate", "statusUpdate"],
);
assert.equal(textOf(sent[1].value.status.message), "Looking out of the window");
assert.equal(textOf(sent[2].value.artifact), "It rains in Tromsø.");
assert.deepEqual((await gather(subscription)).slice(1), sent.slice(1));

const done = await client.getTask({ id: asking.id, historyLength: 2 }, options);
assert.equal(done.status.state, TaskState.TASK_STATE_COMPLETED);
assert.deepEqual(done.history.map(textOf), ["Tromsø", "Looking out of the window"]);

const { contextId } = asking;
const second = await client.sendMessage(request("Again?", { contextId }, { returnImmediately: true }), options);
assert.equal((await client.cancelTask({ id: second.id }, options)).status.state, TaskState.TASK_STATE_CANCELED);
const listed = await client.listTasks(ListTasksRequest.fromJSON({ contextId }), options);
assert.deepEqual(
  listed.tasks.map((task) => task.id),
  [second.id, asking.id],
);

await assert.rejects(client.getTask({ id: "none" }, options), TaskNotFoundError);
await assert.rejects(client.cancelTask({ id: done.id }, options), TaskNotCancelableError);
await assert.rejects(gather(client.resubscribeTask({ id: done.id }, options)), UnsupportedOperationError);
