// The files-and-commands graph, of a session or of a project, with its legend.

import { Stage } from "../canvas/stage.js";
import { emptyState, h } from "../dom.js";
import { t } from "../i18n/index.js";
import { onKeys } from "../keys.js";
import { drawCall, drawFileNode } from "./cards.js";
import { drawEdge, EDGE_LOOKS } from "./edges.js";
import { COLUMNS, FilesLayout } from "./layout.js";

const TOP = -52;
// With more edges in sight than this they fade, and with four times as many those that leave the screen go.
const CROWD = 30;

/** @import { Box, Painter } from "../canvas/paint.js" */
/** @import { Target } from "../canvas/stage.js" */
/** @import { Step, FileNode } from "../types.js" */

export class FilesGraph {
  #options = { byCost: false, hiddenKinds: /** @type {Set<string>} */ (new Set()) };
  #layout = new FilesLayout({ fileNodes: new Map(), links: [], at: 0, selected: "", steps: new Map() }, this.#options);
  #touched = false;

  /**
   * @param {(id: string) => void} select
   * @param {AbortSignal} signal
   */
  constructor(select, signal) {
    this.select = select;
    this.stage = new Stage(this, t("Files and commands. Press j and k to go through the nodes."), signal);
    const { hiddenKinds } = this.#options;
    const kinds = Object.entries(EDGE_LOOKS).map(([kind, { name, colour, dash }]) => {
      const look = { class: `quiet key${dash ? " dashed" : ""}`, "--tone": `var(--${colour})` };
      return this.#switch(look, name, true, (on) => (on ? hiddenKinds.delete(kind) : hiddenKinds.add(kind)));
    });
    const byCost = this.#switch({}, t("Size by cost"), false, (on) => (this.#options.byCost = on));
    this.nothing = emptyState(t("No files or commands"), t("Nothing was read, written or run here so far."));
    this.stage.element.append(this.nothing);
    const legend = h("div", "legend-bar", kinds, h("span", "key fix", t("way to a fix")), h("span", "grow"), byCost);
    this.element = h("div", "files", legend, this.stage.element);
  }

  /** @param {AbortSignal} signal */
  takeKeys(signal) {
    this.stage.takeKeys(signal);
    onKeys({ j: () => this.#walk(1), k: () => this.#walk(-1) }, signal);
  }

  /** @param {import("./layout.js").Picture} picture */
  show(picture) {
    this.#layout = new FilesLayout(picture, this.#options);
    this.nothing.hidden = this.#layout.boxes.size > 0;
    this.stage.changed();
  }

  showSelection() {
    const box = this.#layout.boxes.get(this.#layout.focus);
    if (box && this.stage.width) this.stage.show(box);
  }

  /** Keeps the newest nodes in sight, unless the user has taken over. */
  keepUp(resume = false) {
    if (resume) this.#touched = false;
    if (this.#touched || !this.stage.width) return;
    this.stage.glide({ y: Math.max(TOP, this.#layout.bottom + 20 - this.stage.view.h) });
  }

  /** @returns {Box} */
  bounds() {
    return { x: -40, y: TOP + 12, w: COLUMNS.error.x + COLUMNS.error.w + 40, h: this.#layout.bottom - TOP - 24 };
  }

  /**
   * @param {Painter} painter
   * @param {Box} view
   * @param {Target[]} targets
   */
  draw(painter, view, targets) {
    const layout = this.#layout;
    const { fileNodes, steps } = layout.picture;
    const inSight = (/** @type {Box} */ box) => box.y + box.h >= view.y && box.y <= view.y + view.h;
    const boxOf = (/** @type {string} */ id) => /** @type {Box} */ (layout.boxes.get(id));
    const edges = layout.edges.filter((edge) => inSight(boxOf(edge.source)) || inSight(boxOf(edge.target)));
    const fading = Math.min(1, Math.sqrt(CROWD / (edges.length || 1)));
    for (const edge of edges) {
      const [from, to] = [boxOf(edge.source), boxOf(edge.target)];
      const focused = layout.isFocused(edge);
      const whole = inSight(from) && inSight(to);
      if (!whole && !focused && edges.length > 4 * CROWD) continue;
      const plain = (edge.kind === "failed" ? 0.95 : (edge.fix ? 1 : 0.75) * fading) * (whole ? 1 : 0.35);
      drawEdge(painter, edge, from, to, layout.near.size ? (focused ? 1 : 0.08) : plain);
    }
    for (const [id, box] of layout.boxes) {
      if (!inSight(box)) continue;
      const fileNode = fileNodes.get(id);
      const tip = fileNode
        ? drawFileNode(painter, layout, fileNode, box)
        : drawCall(painter, layout, /** @type {Step} */ (steps.get(id)), box);
      targets.push({ box, tip, act: () => this.select(id) });
    }
    painter.context.globalAlpha = 1;
    const first = steps.size ? t("Prompts") : t("Sessions");
    const headings = { prompt: first, file: t("Files"), command: t("Commands"), error: t("Errors") };
    for (const [kind, name] of layout.boxes.size ? Object.entries(headings) : []) {
      painter.text(name, COLUMNS[/** @type {FileNode["kind"]} */ (kind)].x + 2, -22, "title", "muted");
    }
  }

  /** @param {(box: Box, colour: string) => void} mark */
  sketch(mark) {
    const { boxes, picture } = this.#layout;
    for (const [id, box] of boxes) mark(box, COLUMNS[picture.fileNodes.get(id)?.kind ?? "command"].colour);
  }

  moved() {
    this.#touched = true;
  }

  resized() {
    if (!this.#touched) this.stage.glide({ ...this.stage.fitted(), y: this.stage.camera.y || TOP }, true);
    this.showSelection();
  }

  clickedNothing() {
    this.select("");
  }

  /**
   * @param {import("../dom.js").Attributes} look
   * @param {string} text
   * @param {boolean} on
   * @param {(on: boolean) => void} set
   */
  #switch(look, text, on, set) {
    const button = h("button", { ...look, "aria-pressed": on }, text);
    button.onclick = () => {
      button.ariaPressed = String((on = !on));
      set(on);
      this.show(this.#layout.picture);
    };
    return button;
  }

  /** @param {1 | -1} direction */
  #walk(direction) {
    const { picture, boxes, focus } = this.#layout;
    const ids = [...picture.fileNodes.keys()].filter((id) => boxes.has(id));
    const next = ids[ids.indexOf(focus) + direction];
    if (next) this.select(next);
  }
}
