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
    const taken =
      key === " " || key === "Enter" ? "input, select, dialog, button, a, summary" : "input, select, dialog";
    if (target instanceof Element && target.closest(taken)) return;
    event.preventDefault();
    actions[key]();
  }
  document.addEventListener("keydown", listener, { signal });
}
