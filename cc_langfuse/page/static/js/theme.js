// Light and dark. The stylesheet holds every colour; canvases and charts ask for them here.

import { recall, remember } from "./preferences.js";

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
/** @type {Map<string, string>} */
const resolved = new Map();

/** Fires "change". */
export const theme = new EventTarget();

/** @param {string | null} chosen */
function apply(chosen) {
  document.documentElement.dataset.theme = chosen ?? (systemIsDark.matches ? "dark" : "light");
  resolved.clear();
  theme.dispatchEvent(new Event("change"));
}

export function switchTheme() {
  const other = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  remember("theme", other);
  apply(other);
}

/** @param {string} name A custom property of the stylesheet, without its dashes. */
export function styled(name) {
  let value = resolved.get(name);
  if (value === undefined) {
    value = getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
    resolved.set(name, value);
  }
  return value;
}

systemIsDark.addEventListener("change", () => apply(recall("theme")));
apply(recall("theme"));
