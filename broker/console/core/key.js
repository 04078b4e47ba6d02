/** The API key, kept for this tab or, if asked, for this browser. */

const NAME = "shoal.key";

export function storedKey() {
  return sessionStorage.getItem(NAME) ?? localStorage.getItem(NAME);
}

/** @param {string} key @param {boolean} isForGood */
export function signIn(key, isForGood) {
  (isForGood ? localStorage : sessionStorage).setItem(NAME, key);
  dispatchEvent(new Event("shoal:restart"));
}

export function signOut() {
  if (storedKey() === null) return;
  sessionStorage.removeItem(NAME);
  localStorage.removeItem(NAME);
  dispatchEvent(new Event("shoal:restart"));
}
