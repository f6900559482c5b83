// How far delivery to Langfuse has come.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { ago, dotted } from "./format.js";
import { counted, t } from "./i18n/index.js";
import { repeat } from "./repeat.js";

export const DELIVERY_MS = 4000;
const IDS_AT_ONCE = 100;

/** @param {import("./types.js").DeliveryStatus} status */
function summary({ host, backlog, last_delivery_ms, last_error, last_error_ms, set_aside }) {
  if (!host) return ["", t("Local only"), t("Nothing is sent. Set TRACE_TO_LANGFUSE=true and your keys to connect.")];
  const tip = dotted(host, last_delivery_ms && t("last delivery {when}", { when: ago(last_delivery_ms) }));
  const waiting = counted(backlog, "{n} span waiting", "{n} spans waiting");
  if ((last_error_ms ?? 0) > (last_delivery_ms ?? 0))
    return ["error", dotted(t("Delivery is failing"), backlog && waiting), last_error];
  if (set_aside.length) return ["warning", counted(set_aside.length, "{n} span refused", "{n} spans refused"), tip];
  return backlog ? ["running", waiting, tip] : ["good", t("Langfuse is up to date"), tip];
}

/** @param {AbortSignal} signal */
export function deliveryBadge(signal) {
  const badge = h("span", "delivery");
  repeat(DELIVERY_MS, signal, async () => {
    const status = await get("delivery", {}, signal);
    const [tone, text, tip] = summary(status);
    badge.title = tip;
    fill(badge, h("span", `dot ${tone}`), text);
  });
  return badge;
}

/**
 * How many turns of each session Langfuse has, or null if nothing is sent.
 * @param {string[]} ids
 * @param {AbortSignal} signal
 */
export async function turnsSent(ids, signal) {
  /** @type {Map<string, number>} */
  const sent = new Map();
  for (let from = 0; from < ids.length; from += IDS_AT_ONCE) {
    const some = ids.slice(from, from + IDS_AT_ONCE);
    /** @type {import("./types.js").DeliveryStatus} */
    const { host, turn_counts } = await get("delivery", { sessions: some.join(",") }, signal);
    if (!host) return null;
    for (const id of some) sent.set(id, turn_counts[id] ?? 0);
  }
  return sent;
}
