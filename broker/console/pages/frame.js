/** What surrounds every page: the navigation, the count of open questions, and word of a lost broker. */
/** @import { Child } from "../core/types.js" */
/** @import { IconName } from "../widgets/icons.js" */
import { addressOf } from "../core/address.js";
import { fill, h } from "../core/dom.js";
import { messageOf, reasonOf } from "../core/failure.js";
import { signOut } from "../core/key.js";
import { poll } from "../core/loops.js";
import { language, switchLanguage, switchTheme } from "../core/preferences.js";
import { listQuestions } from "../core/rpc.js";
import { t } from "../core/text.js";
import { button, iconButton } from "../widgets/controls.js";
import { icon } from "../widgets/icons.js";
import { POLL_MS } from "../widgets/live.js";
import { empty, link, pageHeader } from "../widgets/parts.js";

export function brand() {
  return h("div", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "" }), "Shoal");
}

export function preferenceButtons() {
  return [
    button(language() === "en" ? "中文" : "English", switchLanguage, { kind: "plain", symbol: "language" }),
    iconButton("theme", t("Switch theme"), switchTheme),
  ];
}

export function missingPage() {
  return [pageHeader(t("Not found")), empty("search", t("There is no such page"), link(t("Dashboard"), []))];
}

export class Frame {
  #main = h("main", { tabindex: -1 });
  #navigation = h("nav", { "aria-label": t("Pages") });
  #questions = h("span", { class: "count" });
  #outage = h("div", { class: "outage", role: "status" });

  /** @param {AbortSignal} signal */
  constructor(signal) {
    const skip = button(t("Skip to content"), () => this.#main.focus());
    skip.classList.add("skip");
    const tools = h("div", { class: "tools" }, preferenceButtons(), iconButton("leave", t("Sign out"), signOut));
    this.element = h(
      "div",
      { class: "frame" },
      h("aside", {}, skip, brand(), this.#navigation, tools),
      h("div", { class: "stage" }, this.#outage, this.#main),
      h("div", { class: "toasts", "aria-live": "polite" }),
    );
    poll(
      signal,
      POLL_MS,
      () => this.#countQuestions(),
      (error) => this.#reportOutage(error),
    );
  }

  /** @param {string | undefined} section @param {Child} page */
  show(section = "", page) {
    /** @type {[section: string, symbol: IconName, label: Child][]} */
    const sections = [
      ["", "dashboard", t("Dashboard")],
      ["sessions", "sessions", t("Sessions")],
      ["inbox", "inbox", [t("Inbox"), this.#questions]],
      ["sandboxes", "sandboxes", t("Sandboxes")],
      ["workspaces", "folder", t("Workspaces")],
      ["skills", "skills", t("Skills")],
    ];
    const links = sections.map(([name, symbol, label]) =>
      h("a", { href: addressOf([name]), "aria-current": name === section && "page" }, icon(symbol), label),
    );
    const wasOnTab = document.activeElement?.closest(".tabs");
    fill(this.#navigation, links);
    this.#navigation.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
    fill(this.#main, page);
    const tab = /** @type {HTMLElement | null} */ (this.#main.querySelector(".tabs [aria-current]"));
    ((wasOnTab && tab) || this.#main).focus({ preventScroll: true });
    scrollTo(0, 0);
    this.#retitle();
  }

  async #countQuestions() {
    const count = (await listQuestions()).length;
    fill(this.#questions, count || "");
    fill(this.#outage);
    this.#retitle();
  }

  /** @param {unknown} error */
  #reportOutage(error) {
    const text = reasonOf(error) === "offline" ? t("The broker cannot be reached. Reconnecting…") : messageOf(error);
    if (this.#outage.textContent !== text) fill(this.#outage, text);
  }

  #retitle() {
    const count = this.#questions.textContent;
    document.title = `${count && `(${count}) `}${this.#main.querySelector("h1")?.textContent ?? ""} · Shoal`;
  }
}
