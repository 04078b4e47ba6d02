/** The language and the theme: the browser's, until the person chooses. */

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

export function language() {
  return (localStorage.getItem("shoal.language") ?? navigator.language).startsWith("zh") ? "zh-CN" : "en";
}

export function isDark() {
  return (localStorage.getItem("shoal.theme") ?? (prefersDark.matches ? "dark" : "light")) === "dark";
}

export function applyPreferences() {
  document.documentElement.lang = language();
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  dispatchEvent(new Event("shoal:theme"));
}

export function switchLanguage() {
  localStorage.setItem("shoal.language", language() === "en" ? "zh-CN" : "en");
  applyPreferences();
  dispatchEvent(new Event("shoal:restart"));
}

export function switchTheme() {
  localStorage.setItem("shoal.theme", isDark() ? "light" : "dark");
  applyPreferences();
}

prefersDark.addEventListener("change", applyPreferences);
