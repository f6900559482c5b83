// How much the main thread's model had to read at each call, with a mark at each compaction.

import { fill, h, svg } from "../dom.js";
import { clock, compact, dotted } from "../format.js";
import { t } from "../i18n/index.js";

const MOST_POINTS = 600;
const MOST_MARKS = 100;

/** @import { SessionContext, Step } from "../types.js" */

export class ContextChart {
  /** @type {Step[]} */
  #calls = [];
  #stale = true;
  #peak = 0;

  /** @param {SessionContext} session */
  constructor(session) {
    this.session = session;
    this.figure = h("strong");
    this.peak = h("small");
    this.plot = h("div", "plot");
    this.plot.onpointermove = (event) => {
      const call = this.#callAt(event);
      this.plot.title = dotted(clock(call.start), compact(call.context ?? 0));
    };
    this.plot.onclick = (event) => session.select(this.#callAt(event).id);
    this.element = h(
      "div",
      "context",
      h("div", "legend", h("small", {}, t("Context size")), h("span", {}, this.figure, this.peak)),
      this.plot,
    );
    session.model.addEventListener("change", () => (this.#stale = true));
  }

  update() {
    if (this.#stale) this.#draw();
    const index = this.#calls.findLastIndex((call) => this.session.playhead.hasBegun(call));
    this.element.hidden = !this.#calls.length;
    this.figure.textContent = compact(this.#calls[index]?.context ?? 0);
    this.peak.textContent = t("peak {n}", { n: compact(this.#peak) });
    this.plot.style.setProperty("--reached", String((index + 1) / (this.#calls.length || 1)));
  }

  /** @param {MouseEvent} event */
  #callAt({ clientX }) {
    const { left, width } = this.plot.getBoundingClientRect();
    return this.#calls[
      Math.max(0, Math.min(this.#calls.length - 1, Math.floor(((clientX - left) / width) * this.#calls.length)))
    ];
  }

  #draw() {
    const { model } = this.session;
    this.#stale = false;
    this.#calls = [];
    /** @type {[Step, number][]} */
    const compactions = [];
    for (const step of model.ordered) {
      if (step.context) this.#calls.push(step);
      else if (step.kind === "compaction" && !model.laneOf(step)) compactions.push([step, this.#calls.length]);
    }
    const count = this.#calls.length;
    const stride = Math.ceil(count / MOST_POINTS);
    const heights = [];
    for (let index = 0; index < count; index += stride) {
      heights.push(Math.max(...this.#calls.slice(index, index + stride).map((call) => call.context ?? 0)));
    }
    this.#peak = Math.max(1, ...heights);
    const outline = heights
      .map((height, index) => `${index ? "V" : "M0 "}${100 - (height / this.#peak) * 94}h1`)
      .join("");
    const marks = compactions.slice(-MOST_MARKS).map(([step, index]) => {
      const onclick = (/** @type {Event} */ event) => {
        event.stopPropagation();
        this.session.select(step.id);
      };
      return h("button", {
        "--at": index / (count || 1),
        title: dotted(t("Context compacted"), clock(step.start)),
        onclick,
      });
    });
    const shapes = [
      svg("path", { class: "area", d: outline && `${outline}V100H0z` }),
      svg("path", { class: "outline", d: outline }),
    ];
    fill(
      this.plot,
      svg("svg", { viewBox: `0 0 ${heights.length} 100`, preserveAspectRatio: "none" }, ...shapes),
      marks,
    );
  }
}
