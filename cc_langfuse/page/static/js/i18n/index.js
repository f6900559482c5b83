// English text is its own key.

import { recall, remember } from "../preferences.js";
import { CHINESE } from "./zh.js";

const chinese = (recall("language") ?? navigator.language).startsWith("zh");
export const locale = chinese ? "zh-CN" : "en-US";

/**
 * @param {string} english
 * @param {Record<string, string | number>} [values] For the `{names}` in it.
 */
export function t(english, values = {}) {
  const text = chinese && Object.hasOwn(CHINESE, english) ? CHINESE[english] : english;
  return text.replace(/\{(\w+)\}/g, (_, name) => String(values[name] ?? ""));
}

/**
 * @param {number} n
 * @param {string} one
 * @param {string} many
 */
export function counted(n, one, many) {
  return t(n === 1 && !chinese ? one : many, { n: n.toLocaleString(locale) });
}

document.documentElement.lang = locale;

export const otherLanguage = chinese ? "English" : "中文";

export function switchLanguage() {
  remember("language", chinese ? "en" : "zh");
  location.reload();
}
