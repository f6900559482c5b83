// The search box. Titles are matched here at once; the watcher looks in what was said and done.

import { get } from "../api.js";
import { h, icon } from "../dom.js";
import { t } from "../i18n/index.js";

const PAUSE_MS = 200;
const MAX_CHARS = 1000;

/** @typedef {{ observation_id: string, text: string }} Match */

export class Search {
  /** @type {Map<string, Match>} By session. */
  matches = new Map();
  #timer = 0;

  /**
   * @param {string} text
   * @param {{ changed: (text: string) => void, leave: () => void, signal: AbortSignal }} owner
   */
  constructor(text, owner) {
    const label = t("Search titles, prompts, commands, files");
    this.owner = owner;
    this.input = h("input", {
      type: "search",
      placeholder: label,
      "aria-label": label,
      maxlength: MAX_CHARS,
      value: text,
    });
    this.input.addEventListener("input", () => {
      this.matches = new Map();
      owner.changed(this.input.value);
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.#ask(), PAUSE_MS);
    });
    this.input.addEventListener("keydown", (event) => {
      if (event.isComposing || (event.key !== "Enter" && event.key !== "ArrowDown")) return;
      event.preventDefault();
      owner.leave();
    });
    this.element = h("label", "search", icon("search"), this.input);
    this.#ask();
  }

  /** @returns {(row: import("../types.js").SessionRow) => boolean} */
  filter() {
    const words = this.input.value.toLowerCase().split(/\s+/);
    return ({ id, title, project, branch, host }) => {
      const text = `${title} ${project} ${branch} ${host} ${id}`.toLowerCase();
      return this.matches.has(id) || words.every((word) => text.includes(word));
    };
  }

  async #ask() {
    const { value } = this.input;
    if (!value.trim()) return;
    const found = await get("search", { text: value.trim() }, this.owner.signal).catch(() => null);
    if (!found || value !== this.input.value) return;
    this.matches = new Map(Object.entries(found));
    this.owner.changed(value);
  }
}
