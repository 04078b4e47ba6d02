/** What xterm sends for a key, or for a paste. */

/** @type {Record<string, string | undefined>} */
const SIMPLE = { Enter: "\r", Backspace: "\x7f", Tab: "\t", Escape: "\x1b" };
/** @type {Record<string, string | undefined>} */
const LETTERED = {
  ArrowUp: "A",
  ArrowDown: "B",
  ArrowRight: "C",
  ArrowLeft: "D",
  End: "F",
  Home: "H",
  F1: "P",
  F2: "Q",
  F3: "R",
  F4: "S",
};
/** @type {Record<string, number | undefined>} */
const NUMBERED = {
  Insert: 2,
  Delete: 3,
  PageUp: 5,
  PageDown: 6,
  F5: 15,
  F7: 18,
  F8: 19,
  F9: 20,
  F10: 21,
  F11: 23,
  F12: 24,
};

/** @param {string} key */
function withControl(key) {
  if (/^[@-_a-z ]$/.test(key)) return String.fromCharCode(key.charCodeAt(0) & 0x1f);
  return key === "/" || key === "-" ? "\x1f" : undefined;
}

/**
 * Nothing for ordinary text, which comes as input, and for the browser's own keys, such as those that copy and paste.
 * @param {KeyboardEvent} event @param {boolean} hasApplicationKeys
 */
export function sequenceFor(event, hasApplicationKeys) {
  const { key, shiftKey, altKey, ctrlKey, metaKey } = event;
  const isClipboard = shiftKey && (key === "Insert" || (ctrlKey && /^[cv]$/i.test(key)));
  if (metaKey || isClipboard || event.isComposing || event.getModifierState("AltGraph")) return undefined;
  const modifiers = Number(shiftKey) + 2 * Number(altKey) + 4 * Number(ctrlKey);
  const suffix = modifiers ? `;${modifiers + 1}` : "";
  if (key === "Tab" && shiftKey) return "\x1b[Z";
  if (NUMBERED[key]) return `\x1b[${NUMBERED[key]}${suffix}~`;
  if (LETTERED[key])
    return `\x1b${modifiers ? `[1${suffix}` : hasApplicationKeys || key[0] === "F" ? "O" : "["}${LETTERED[key]}`;
  const plain = SIMPLE[key] ?? (ctrlKey ? withControl(key) : altKey && /^[ -~]$/.test(key) ? key : undefined);
  return plain && (altKey ? `\x1b${plain}` : plain);
}

/** An escape in the text could end the brackets early, and have the rest run. @param {string} text @param {boolean} isBracketed */
export function pasted(text, isBracketed) {
  const clean = text.replaceAll("\x1b", "").replace(/\r?\n/g, "\r");
  return isBracketed ? `\x1b[200~${clean}\x1b[201~` : clean;
}
