// OpenAI's own client against the scripted model, in the order of the script in test_model_server.py.
import assert from "node:assert/strict";

import OpenAI from "openai";

const [baseURL, apiKey] = process.argv.slice(2);
const client = new OpenAI({ baseURL, apiKey });
const model = "deepseek-v4-pro";
const count = { name: "count", parameters: { type: "object", properties: { what: { type: "string" } } } };
const question = { role: "user", content: "How many?" };
const isRefused = (words) => (error) => error instanceof OpenAI.BadRequestError && words.test(error.message);

async function useResponses() {
  const tools = [{ type: "function", ...count }, { type: "web_search" }];
  const stream = client.responses.stream({ model, tools, input: [question] });
  let text = "";
  const done = [];
  stream.on("response.output_text.delta", (event) => (text += event.delta));
  stream.on("response.output_item.done", (event) => done.push(event.item));
  const response = await stream.finalResponse();
  assert.equal(text, "Counting 🐟");
  assert.deepEqual([response.status, response.usage.total_tokens], ["completed", 1100]);
  const calls = response.output.filter((item) => item.type === "function_call");
  assert.deepEqual(calls.map((call) => JSON.parse(call.arguments).what), ["fish", "nets"]);

  const outputs = calls.map((call) => ({ type: "function_call_output", call_id: call.call_id, output: "4" }));
  const ask = (...input) => client.responses.create({ model, tools, input: [question, ...input] });
  const interleaved = [...done.slice(0, -1), outputs[0], done.at(-1), outputs[1]];
  await assert.rejects(ask(...done, outputs[0]), isRefused(/No tool output/));
  await assert.rejects(ask(...done, question, ...outputs), isRefused(/No tool output/));
  await assert.rejects(ask(...done.slice(1), ...outputs), isRefused(/passed back/));
  await assert.rejects(ask(...interleaved), isRefused(/passed back/));
  assert.equal((await ask(...done, ...outputs)).output_text, "Four.");
}

async function useChat() {
  const tools = [{ type: "function", function: count }];
  const stream = client.chat.completions.stream({ model, tools, messages: [question] });
  let reasoning = "";
  stream.on("chunk", (chunk) => (reasoning += chunk.choices[0]?.delta.reasoning_content ?? ""));
  const { choices, usage } = await stream.finalChatCompletion();
  const { content, tool_calls } = choices[0].message;
  assert.deepEqual([content, choices[0].finish_reason, usage.total_tokens], ["Counting 🐟", "tool_calls", 1100]);
  assert.deepEqual(tool_calls.map((call) => JSON.parse(call.function.arguments).what), ["fish", "nets"]);

  const bare = { role: "assistant", content, tool_calls };
  const whole = { ...bare, reasoning_content: reasoning };
  const outputs = tool_calls.map((call) => ({ role: "tool", tool_call_id: call.id, content: "4" }));
  const ask = (...messages) => client.chat.completions.create({ model, tools, messages: [question, ...messages] });
  await assert.rejects(ask(whole, outputs[0]), isRefused(/must be followed/));
  await assert.rejects(ask(bare, ...outputs), isRefused(/passed back/));
  assert.equal((await ask(whole, ...outputs)).choices[0].message.content, "Four.");
}

await useResponses();
await useChat();
const stranger = new OpenAI({ baseURL, apiKey: "wrong" });
await assert.rejects(stranger.responses.create({ model, input: "Hello" }), OpenAI.AuthenticationError);
