// Single-key shortcuts.

/**
 * @param {Record<string, () => void>} actions By `KeyboardEvent.key`.
 * @param {AbortSignal} [signal]
 */
export function onKeys(actions, signal) {
  /** @param {KeyboardEvent} event */
  function listener(event) {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, key)) return;
    const alsoTaken = { " ": ", button", Enter: ", button, a" }[key] ?? "";
    if (target instanceof Element && target.closest(`input, select, dialog[open]${alsoTaken}`)) return;
    event.preventDefault();
    actions[key]();
  }
  document.addEventListener("keydown", listener, { signal });
}
