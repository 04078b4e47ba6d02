/** The part of the address after `#`, which names the page. */

/** A path that is not UTF-8 has lone surrogates, which encodeURIComponent refuses. @param {string} text */
function encode(text) {
  const escape = (/** @type {string} */ each) =>
    each.isWellFormed() ? encodeURIComponent(each) : `%u${each.charCodeAt(0).toString(16)}`;
  return [...text].map(escape).join("");
}

/** @param {string} text */
function decode(text) {
  const unescape = (/** @type {string} */ run) =>
    run[1] === "u" ? String.fromCharCode(parseInt(run.slice(2), 16)) : decodeURIComponent(run);
  try {
    return text.replace(/%u[\da-f]{4}|(%[\da-f]{2})+/gi, unescape);
  } catch {
    return text;
  }
}

/** @param {string[]} path @param {Record<string, string | undefined>} query */
export function addressOf(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, value]) => (value ? `${name}=${encode(value)}` : []));
  return `#/${path.map(encode).join("/")}${pairs.length ? "?" : ""}${pairs.join("&")}`;
}

export function currentAddress() {
  const [path, query = ""] = location.hash.slice(2).split("?");
  const pairs = query.split("&").map((pair) => pair.split("=").map(decode));
  return { path: path.split("/").filter(Boolean).map(decode), query: Object.fromEntries(pairs) };
}

/** @param {string[]} path @param {Record<string, string | undefined>} [query] */
export function go(path, query) {
  location.hash = addressOf(path, query);
}
