// A choice among a few addresses, such as which days a screen covers.

import { h } from "./dom.js";
import { t } from "./i18n/index.js";

/**
 * @param {string[][]} options Value and text.
 * @param {string} chosen
 * @param {(value: string) => string} addressFor
 */
export function linkGroup(options, chosen, addressFor) {
  const links = options.map(([value, text]) =>
    h("a", { href: addressFor(value), "aria-current": value === chosen ? "page" : undefined }, text),
  );
  return h("nav", "segmented", links);
}

/**
 * @param {string} chosen A number of days, or 0 for all.
 * @param {(days: string) => string} addressFor
 */
export function rangePicker(chosen, addressFor) {
  const spans = ["7", "30", "90"].map((n) => [n, t("{n} days", { n })]);
  return linkGroup([["1", t("Today")], ...spans, ["0", t("All time")]], chosen, addressFor);
}
