/** Tables, and the search and paging around them. */
/** @import { Child } from "../core/types.js" */
import { h } from "../core/dom.js";
import { refresh } from "../core/loops.js";
import { t } from "../core/text.js";
import { button, searchBox } from "./controls.js";

/**
 * A column's classes: `wide` takes the spare room and is cut short, `number` is set right, and `minor` is left out
 * on a narrow screen.
 * @template Row
 * @param {Row[]} rows @param {[heading: string, cell: (row: Row) => Child, classes?: string][]} columns
 */
export function table(rows, columns) {
  const headings = columns.map(([heading, , classes]) => h("th", { scope: "col", class: classes }, heading));
  const cellsOf = (/** @type {Row} */ row) =>
    columns.map(([, cell, classes]) => h("td", { class: classes }, cell(row)));
  const body = rows.map((row) => h("tr", {}, cellsOf(row)));
  return h("div", { class: "table" }, h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, body)));
}

/** Which page of a list is wanted, and what is searched for. A change of either refreshes the list. */
export class Pager {
  page = 1;

  /** @param {number} size @param {...HTMLElement} filters shown beside the search box */
  constructor(size, ...filters) {
    this.size = size;
    this.search = searchBox(t("Search"));
    this.toolbar = h("div", { class: "toolbar" }, this.search, filters);
    this.toolbar.oninput = () => this.#turnTo(1);
  }

  /** Searches and pages a list that is all here. @template Row @param {Row[]} rows @param {(row: Row) => string} textOf */
  cut(rows, textOf) {
    const wanted = this.search.value.trim().toLowerCase();
    const found = rows.filter((row) => textOf(row).toLowerCase().includes(wanted));
    this.page = Math.min(this.page, this.#lastPage(found.length));
    const shown = found.slice((this.page - 1) * this.size, this.page * this.size);
    return { rows: shown, total: found.length, isEmpty: !rows.length };
  }

  /** @param {number} total */
  footer(total) {
    const last = this.#lastPage(total);
    if (this.page > last) this.#turnTo(last);
    if (last === 1) return null;
    const [previous, next] = [-1, 1].map((step) => {
      const turn = button(step < 0 ? t("Previous") : t("Next"), () => this.#turnTo(this.page + step));
      turn.disabled = this.page + step < 1 || this.page + step > last;
      return turn;
    });
    const range = { first: (this.page - 1) * this.size + 1, last: Math.min(this.page * this.size, total), total };
    return h("footer", {}, t("{first}–{last} of {total}", range), h("div", { class: "row" }, previous, next));
  }

  /** @param {number} total */
  #lastPage(total) {
    return Math.max(Math.ceil(total / this.size), 1);
  }

  /** @param {number} page */
  #turnTo(page) {
    this.page = page;
    refresh();
  }
}
