// Which days a screen covers.

import { h } from "./dom.js";
import { t } from "./i18n/index.js";

/**
 * @param {string} chosen A number of days, or 0 for all.
 * @param {(days: string) => string} addressFor
 */
export function rangePicker(chosen, addressFor) {
  const ranges = [["1", t("Today")], ...["7", "30", "90"].map((n) => [n, t("{n} days", { n })]), ["0", t("All time")]];
  return h(
    "nav",
    "segmented",
    ranges.map(([days, name]) =>
      h("a", { href: addressFor(days), "aria-current": days === chosen ? "page" : undefined }, name),
    ),
  );
}
