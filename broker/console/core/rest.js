/** The broker's HTTP routes: AgentBox's API, and a workspace's files. */
/** @import { Container, Listing, Skill } from "./types.js" */
import { Failure, offline } from "./failure.js";
import { signOut, storedKey } from "./key.js";
import { t } from "./text.js";

/** @param {string} method @param {string} path @param {object} [body] a form, or JSON @param {AbortSignal} [signal] */
export async function request(method, path, body, signal) {
  const isJson = body && !(body instanceof FormData);
  const headers = { Authorization: `Bearer ${storedKey()}`, ...(isJson && { "Content-Type": "application/json" }) };
  const sent = { method, headers, signal, body: isJson ? JSON.stringify(body) : /** @type {FormData} */ (body) };
  const response = await fetch(path, sent).catch(() => {
    throw signal?.aborted ? new Failure(t("Stopped.")) : offline();
  });
  if (response.status === 401) signOut();
  if (response.ok) return response;
  const reason = { 404: "not_found", 503: "unavailable" }[response.status];
  throw new Failure((await response.text()) || `${response.status} ${response.statusText}`, { reason });
}

/** @param {string} path @param {Record<string, string | number>} query empty values are left out */
export async function get(path, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value === "" ? [] : [[name, String(value)]]));
  return (await request("GET", given.length ? `${path}?${new URLSearchParams(given)}` : path)).json();
}

/** @type {(query: Record<string, string | number>) => Promise<Listing<Container>>} */
export const listContainers = (query) => get("api/containers", query);

/** @type {(query: Record<string, string | number>) => Promise<Listing<Skill>>} */
export const listSkills = (query) => get("api/skills", query);

/** @param {string} id */
export const containerPath = (id) => `api/containers/${encodeURIComponent(id)}`;

/** @param {string} id */
export const skillPath = (id) => `api/skills/${encodeURIComponent(id)}`;

export async function allSkills() {
  /** @type {Skill[]} */
  const skills = [];
  for (let page = 1; ; page++) {
    const { data, total } = await listSkills({ page, per_page: 100 });
    skills.push(...data);
    if (!data.length || skills.length >= total) return skills;
  }
}

/** The events of a response that is a stream of them, each with one line of JSON. @param {Response} response */
export async function* serverEvents(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let piece; (piece = (await reader?.read())?.value) !== undefined;) {
    const frames = (unfinished + piece).split("\n\n");
    unfinished = frames.pop() ?? "";
    for (const frame of frames) {
      const data = /(?:^|\n)data: ([^\n]*)/.exec(frame)?.[1];
      if (data) yield { name: /(?:^|\n)event: (.*)/.exec(frame)?.[1], data: JSON.parse(data) };
    }
  }
}
