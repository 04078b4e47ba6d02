/** A workspace's directories and files, now or at a ref. */
/** @import { Entry, Visit } from "../core/types.js" */
import { decodeBase64 } from "../core/bytes.js";
import { h } from "../core/dom.js";
import { moment, size, spelled } from "../core/format.js";
import { request } from "../core/rest.js";
import { call } from "../core/rpc.js";
import { t } from "../core/text.js";
import { button } from "../widgets/controls.js";
import { icon } from "../widgets/icons.js";
import { live } from "../widgets/live.js";
import { card, empty, link, trail } from "../widgets/parts.js";
import { table } from "../widgets/table.js";

const SHOWN_BYTES_MAX = 256 * 1024;
const ENTRIES_AT_ONCE = 500;

/** @typedef {{ workspace: string, path: string, ref?: string }} Place */

/** @param {Place} place @param {import("../core/types.js").Child} label @param {string} [start] */
function linkTo({ workspace, path, ref }, label, start) {
  return link(label, ["workspaces", workspace], { path, ref, start });
}

/** @param {Place} place */
function pathTrail(place) {
  const names = place.path.split("/").filter(Boolean);
  const steps = names.map((name, index) =>
    linkTo({ ...place, path: names.slice(0, index + 1).join("/") }, spelled(name)),
  );
  return trail([linkTo({ ...place, path: "" }, place.workspace), ...steps]);
}

/** @param {Place} place @param {{ entries: Entry[], next?: string }} listing */
function directoryView(place, { entries, next }) {
  if (!entries.length) return empty("folder", t("This directory is empty"));
  const isDirectory = (/** @type {Entry} */ entry) => entry.type === "directory";
  const label = (/** @type {Entry} */ entry) => [icon(isDirectory(entry) ? "folder" : "file"), spelled(entry.name)];
  const rows = table(
    entries.toSorted((one, other) => Number(isDirectory(other)) - Number(isDirectory(one))),
    [
      [t("Name"), (entry) => linkTo({ ...place, path: entry.path }, label(entry)), "wide"],
      [t("Size"), (entry) => !isDirectory(entry) && size(entry.size), "number"],
      [t("Modified"), (entry) => moment(entry.modifiedAt), "minor"],
    ],
  );
  return [rows, next && h("footer", {}, linkTo(place, t("Next"), next))];
}

/** @param {Entry & { data?: string }} file */
function fileView({ data = "", size: bytes, target }) {
  if (target !== undefined) return empty("file", t("A symbolic link"), h("code", {}, spelled(target)));
  const content = decodeBase64(data);
  if (content.includes(0)) return empty("file", t("A binary file"), size(bytes));
  if (!bytes) return empty("file", t("This file is empty"));
  const text = spelled(new TextDecoder().decode(content)).replace(/\n$/, "");
  const numbers = h(
    "pre",
    { "aria-hidden": "true" },
    text
      .split("\n")
      .map((_, index) => index + 1)
      .join("\n"),
  );
  const cut = { shown: size(content.length), whole: size(bytes) };
  return [
    h("div", { class: "source", tabindex: 0 }, numbers, h("pre", {}, text)),
    content.length < bytes && h("footer", {}, t("The first {shown} of {whole}.", cut)),
  ];
}

/** @param {Place} place @param {string} name */
async function download(place, name) {
  const query = new URLSearchParams({ ...place, ref: place.ref ?? "current" });
  const content = await (await request("GET", `files?${query}`)).blob();
  // With any other type, the browser might show an agent's file as a page of this origin.
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

/** @param {Place} place @param {string | undefined} start */
async function load(place, start) {
  const entry = await call("workspace.stat", place);
  if (entry.type === "directory")
    return { listing: await call("workspace.list", { ...place, start, limit: ENTRIES_AT_ONCE }) };
  if (entry.type === "link") return { file: entry };
  return { file: await call("workspace.read", { ...place, encoding: "bytes", length: SHOWN_BYTES_MAX }) };
}

/** @param {Visit} visit */
export function filesView({ names: [workspace], query: { path = "/", ref, start }, signal }) {
  const place = { workspace, path, ref };
  return live(
    signal,
    () => load(place, start),
    ({ listing, file }) => {
      const save =
        file?.type !== "link" &&
        file &&
        button(t("Download"), () => download(place, file.name), { symbol: "download" });
      return card(
        pathTrail(place),
        [ref && h("code", {}, ref), save],
        file ? fileView(file) : directoryView(place, listing),
      );
    },
  );
}
