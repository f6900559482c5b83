// What this browser remembers. It is kept apart for each port, unlike a cookie.

/** @param {string} name */
export function recall(name) {
  try {
    return localStorage.getItem(`cc-langfuse.${name}`);
  } catch {
    // Storage can be switched off.
    return null;
  }
}

/**
 * @param {string} name
 * @param {string} value
 */
export function remember(name, value) {
  try {
    localStorage.setItem(`cc-langfuse.${name}`, value);
  } catch {
    // The choice then lasts until the tab closes.
  }
}
