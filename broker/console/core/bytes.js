/** Bytes as the protocol spells them. */

/** @param {string} base64 */
export function decodeBase64(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

/** @param {number[]} bytes */
export function encodeBase64(bytes) {
  return btoa(bytes.map((byte) => String.fromCharCode(byte)).join(""));
}

/** crypto.randomUUID is missing from a page that came over plain HTTP from another machine. */
export function randomId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}
