// A session as the watcher serves it.

import { download, follow, get } from "../api.js";

/**
 * @param {string} id
 * @returns {import("../types.js").SessionSource}
 */
export function liveSource(id) {
  const base = `sessions/${encodeURIComponent(id)}`;
  return {
    follow: (receive, signal) => follow(`${base}/stream`, receive, signal),
    details: (ids, limit) => get("details", { ids: ids.join(","), limit: String(limit) }),
    deliveries: () => get(`${base}/deliveries`),
    save: () => download(`${base}/page.html`, `session-${id.slice(0, 8)}.html`),
  };
}
