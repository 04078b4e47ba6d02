// Checks recorded requests and replies against an OpenAPI document, and prints what does not fit.
import { text } from "node:stream/consumers";

import Ajv from "ajv/dist/2020.js";

const { document, exchanges } = JSON.parse(await text(process.stdin));
const ajv = new Ajv({ allErrors: true, allowUnionTypes: true, keywords: Object.keys(document) });
ajv.addSchema(document, "api");
const problems = [];

function check(what, schema, value) {
  const validate = ajv.compile(JSON.parse(JSON.stringify(schema).replaceAll('"#/', '"api#/')));
  if (!validate(value)) problems.push(`${what}: ${ajv.errorsText(validate.errors)}`);
}

function checkBody(what, content, type, body) {
  const media = content?.[type];
  if (!media) {
    if (content || body) problems.push(`${what}: the content type ${type} is not the document's`);
  } else if (media["x-event-data"]) {
    for (const [, data] of body.matchAll(/^data: (.*)$/gm)) check(what, media["x-event-data"], JSON.parse(data));
  } else {
    check(what, media.schema, type === "application/json" ? JSON.parse(body) : body);
  }
}

const unseen = new Set(Object.values(document.paths).flatMap((item) => Object.values(item).map((o) => o.operationId)));
unseen.delete(undefined);
for (const { verb, path, request, status, type, body } of exchanges) {
  const template = Object.keys(document.paths).find((each) => RegExp(`^${each.replace("{id}", "[^/]+")}$`).test(path));
  const operation = document.paths[template][verb.toLowerCase()];
  const what = `${verb} ${template} ${status}`;
  const listed = operation.responses[status];
  const response = listed?.$ref ? document.components.responses[listed.$ref.split("/").pop()] : listed;
  if (response) checkBody(what, response.content, type, body);
  else problems.push(`${what}: the status is not the document's`);
  if (status >= 300) continue;
  unseen.delete(operation.operationId);
  if (request) checkBody(`the request of ${what}`, operation.requestBody.content, "application/json", request);
}
console.log(JSON.stringify([...problems, ...[...unseen].map((name) => `${name} never succeeded`)]));
