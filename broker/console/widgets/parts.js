/** The pieces that pages are laid out with. */
/** @import { Child } from "../core/types.js" */
/** @import { IconName } from "./icons.js" */
import { addressOf, currentAddress } from "../core/address.js";
import { h } from "../core/dom.js";
import { messageOf, reasonOf } from "../core/failure.js";
import { t, word } from "../core/text.js";
import { icon } from "./icons.js";

const STATES_BY_TONE = {
  good: ["success", "done", "merged", "added", "completed"],
  busy: ["running", "working", "open", "leased", "modified"],
  warn: ["waiting", "creating", "starting", "stopping", "unmerged", "approval", "question", "unavailable"],
  bad: ["failure", "failed", "error", "damaged", "removed"],
};

/** @param {string} state */
export function toneOf(state) {
  return Object.entries(STATES_BY_TONE).find(([, states]) => states.includes(state.toLowerCase()))?.[0] ?? "quiet";
}

/** @param {string} state */
export function badge(state) {
  return h("span", { class: `badge ${toneOf(state)}` }, word(state));
}

/** @param {Child} label @param {string[]} path @param {Record<string, string | undefined>} [query] */
export function link(label, path, query) {
  return h("a", { href: addressOf(path, query) }, label);
}

/** @param {Child} title @param {{ above?: Child[], beside?: Child, below?: Child, actions?: Child }} around */
export function pageHeader(title, { above = [], beside, below, actions } = {}) {
  return h(
    "header",
    { class: "page-header" },
    h(
      "div",
      {},
      above.length > 0 && trail(above),
      h("div", { class: "row" }, h("h1", {}, title), beside),
      below && h("div", { class: "muted" }, below),
    ),
    h("div", { class: "row" }, actions),
  );
}

/** @param {Child[]} steps */
export function trail(steps) {
  return h("div", { class: "trail" }, ...steps.map((step) => h("span", {}, step)));
}

/** @param {Child} title @param {Child} actions @param {...Child} content */
export function card(title, actions, ...content) {
  return h("section", { class: "card" }, title && cardHeader(title, actions), content);
}

/** @param {Child} title @param {Child} actions */
export function cardHeader(title, actions) {
  return h("header", {}, h("h2", {}, title), h("div", { class: "row" }, actions));
}

/** @param {IconName} symbol @param {string} title @param {...Child} advice */
export function empty(symbol, title, ...advice) {
  return h("div", { class: "empty" }, icon(symbol), h("strong", {}, title), advice);
}

export function noMatch() {
  return empty("search", t("Nothing matches"), t("Try another search or filter."));
}

/** @param {unknown} error */
export function failed(error) {
  const title = reasonOf(error) === "not_found" ? t("Not found") : t("This could not be loaded");
  return h("div", { role: "alert" }, empty("warning", title, messageOf(error)));
}

/** @param {[label: string, value: Child][]} pairs those without a value are left out */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value || value === 0);
  const items = given.map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value)));
  return h("dl", { class: "facts" }, items);
}

/** Links to the views of a page. @param {[view: string, label: Child][]} views @param {string} current */
export function tabs(views, current) {
  const { path } = currentAddress();
  const links = views.map(([view, label]) =>
    h("a", { href: addressOf(path, { view }), "aria-current": view === current && "page" }, label),
  );
  return h("nav", { class: "tabs", "aria-label": t("Views") }, links);
}
