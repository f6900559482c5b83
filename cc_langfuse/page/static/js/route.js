// Every view, node and filter has an address after the #.

/** @typedef {{ path: string[], query: URLSearchParams }} Route */

/** @returns {Route} */
export function currentRoute() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  try {
    return { path: path.split("/").map(decodeURIComponent), query: new URLSearchParams(query) };
  } catch {
    return { path: [""], query: new URLSearchParams() };
  }
}

/**
 * @param {string[]} path
 * @param {Record<string, string | null | undefined>} [query] Empty values are left out.
 */
export function href(path, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return `#/${path.map(encodeURIComponent).join("/")}${given.length ? `?${new URLSearchParams(given)}` : ""}`;
}

/**
 * Notes a change within the view in its address, without a step in the history.
 * @param {Record<string, string | null>} changes
 */
export function amendRoute(changes) {
  const { path, query } = currentRoute();
  history.replaceState(null, "", href(path, { ...Object.fromEntries(query), ...changes }));
}
