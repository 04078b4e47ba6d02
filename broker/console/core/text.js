/** Translation. The English text is the key, so the type checker finds any text that has no Chinese. */
import { chinese, chineseWords } from "./chinese.js";

const isChinese = () => document.documentElement.lang !== "en";

/** @param {keyof typeof chinese} text @param {Record<string, string | number>} values for each `{name}` in it */
export function t(text, values = {}) {
  return (isChinese() ? chinese[text] : text).replace(/\{(\w+)\}/g, (_, name) => values[name].toLocaleString());
}

/** A state or a reason that the broker names. @param {string} name */
export function word(name) {
  const key = name.toLowerCase();
  return (isChinese() && chineseWords.get(key)) || key.charAt(0).toUpperCase() + key.slice(1).replaceAll("_", " ");
}
