// The files-and-commands graph, of a session or of a project.

import { Stage } from "../canvas/stage.js";
import { emptyState, h } from "../dom.js";
import { clock, dotted, money } from "../format.js";
import { counted, t } from "../i18n/index.js";
import { onKeys } from "../keys.js";
import { lookOf, resultOf, titleOf } from "../session/look.js";
import { drawEdge, EDGE_LOOKS } from "./edges.js";
import { noCounts, tally } from "./tally.js";

const PITCH = 48;
const HEIGHT = 36;
const TOP = -52;
const MOST_CALLS = 12;
const CALLS = { x: 272, w: 150 };
const PROMPTS = { x: 0, w: 240, icon: "prompt", colour: "accent" };
const COLUMNS = {
  session: { ...PROMPTS, icon: "flow" },
  prompt: PROMPTS,
  agent: { x: 16, w: 224, icon: "agent", colour: "lane-1" },
  file: { x: 454, w: 240, icon: "file", colour: "read" },
  command: { x: 784, w: 190, icon: "command", colour: "command" },
  error: { x: 1034, w: 230, icon: "error", colour: "error" },
};

/** @import { Box, Painter } from "../canvas/paint.js" */
/** @import { Target } from "../canvas/stage.js" */
/** @import { Link, Step, Thing } from "../types.js" */
/** @import { Counts, Edge } from "./tally.js" */
/**
 * @typedef {object} Picture
 * @property {Map<string, Thing>} things
 * @property {Link[]} links
 * @property {number} at
 * @property {string} selected A thing, or a call.
 * @property {Map<string, Step>} steps
 */

export class FilesGraph {
  /** @type {Picture} */
  #picture = { things: new Map(), links: [], at: Infinity, selected: "", steps: new Map() };
  /** @type {ReturnType<typeof tally>} */
  #tally = { edges: [], counts: new Map() };
  /** @type {Map<string, Box>} The things that have appeared, and the calls of the expanded one. */
  #boxes = new Map();
  /** @type {Edge[]} */
  #edges = [];
  /** @type {Set<string>} The selection and its neighbours. */
  #near = new Set();
  #focus = "";
  #bottom = 0;
  #byCost = false;
  #touched = false;
  /** @type {Set<string>} */
  #hiddenKinds = new Set();

  /**
   * @param {(id: string) => void} select
   * @param {AbortSignal} signal
   */
  constructor(select, signal) {
    this.select = select;
    this.stage = new Stage(this, t("Files and commands. Press j and k to go through the nodes."), signal);
    /** @type {(attributes: Record<string, string>, on: boolean, text: string, set: (on: boolean) => void) => HTMLElement} */
    const toggle = (attributes, on, text, set) => {
      const button = h("button", { ...attributes, "aria-pressed": on }, text);
      button.onclick = () => {
        button.ariaPressed = String((on = !on));
        set(on);
        this.show(this.#picture);
      };
      return button;
    };
    const kinds = Object.entries(EDGE_LOOKS).map(([kind, { name, colour, dash }]) => {
      const look = { class: `quiet key${dash ? " dashed" : ""}`, "--tone": `var(--${colour})` };
      return toggle(look, true, name, (on) => (on ? this.#hiddenKinds.delete(kind) : this.#hiddenKinds.add(kind)));
    });
    const byCost = toggle({}, false, t("Size by cost"), (on) => (this.#byCost = on));
    this.nothing = emptyState(t("No files or commands"), t("Nothing was read, written or run here so far."));
    this.nothing.hidden = true;
    this.stage.element.append(this.nothing);
    const legend = h("div", "legend-bar", kinds, h("span", "key fix", t("way to a fix")), h("span", "grow"), byCost);
    this.element = h("div", "files", legend, this.stage.element);
  }

  /** @param {AbortSignal} signal */
  takeKeys(signal) {
    this.stage.takeKeys(signal);
    onKeys({ j: () => this.#walk(1), k: () => this.#walk(-1) }, signal);
  }

  /** @param {Picture} picture */
  show(picture) {
    const { things, links, at, selected } = (this.#picture = picture);
    this.#tally = tally(links, at);
    const present = [...things.values()].filter((thing) => this.#tally.counts.has(thing.id));
    const costliest = present.reduce((most, thing) => Math.max(most, this.#countsOf(thing.id).cost), 1e-9);
    this.#boxes = new Map(present.map((thing) => [thing.id, this.#boxOf(thing, costliest)]));
    this.#bottom = present.reduce((most, thing) => Math.max(most, (thing.row + 1) * PITCH), 0);
    this.#edges = this.#tally.edges;
    const own = links.find((link) => link.call === selected && ["read", "write", "call"].includes(link.kind));
    this.#focus = things.has(selected) ? selected : own ? (own.kind === "read" ? own.source : own.target) : "";
    this.#expand();
    this.#edges = this.#edges.filter(
      ({ kind, source, target }) => !this.#hiddenKinds.has(kind) && this.#boxes.has(source) && this.#boxes.has(target),
    );
    const touching = this.#edges.filter((edge) => this.#isFocused(edge));
    this.#near = new Set(
      this.#boxes.has(this.#focus) ? [this.#focus, ...touching.flatMap(({ source, target }) => [source, target])] : [],
    );
    this.nothing.hidden = present.length > 0;
    this.stage.changed();
  }

  showSelection() {
    const box = this.#boxes.get(this.#focus);
    if (box && this.stage.width) this.stage.show(box);
  }

  /** Keeps the newest nodes in sight, unless the user has taken over. */
  keepUp(resume = false) {
    if (resume) this.#touched = false;
    if (!this.#touched && this.stage.width)
      this.stage.glide({ y: Math.max(TOP, this.#bottom + 40 - this.stage.view.h) });
  }

  /** @returns {Box} */
  bounds() {
    return { x: -44, y: TOP + 12, w: COLUMNS.error.x + COLUMNS.error.w + 44, h: this.#bottom - TOP };
  }

  /**
   * @param {Painter} painter
   * @param {Box} view
   * @param {Target[]} targets
   */
  draw(painter, view, targets) {
    const inSight = (/** @type {Box} */ box) => box.y + box.h >= view.y && box.y <= view.y + view.h;
    const boxOf = (/** @type {string} */ id) => /** @type {Box} */ (this.#boxes.get(id));
    const edges = this.#edges.filter((edge) => inSight(boxOf(edge.source)) || inSight(boxOf(edge.target)));
    const crowding = Math.min(1, Math.sqrt(40 / (edges.length || 1)));
    for (const edge of edges) {
      const [from, to] = [boxOf(edge.source), boxOf(edge.target)];
      const focused = this.#isFocused(edge);
      const whole = inSight(from) && inSight(to);
      // In a crowd, edges that leave the screen show only for the selection.
      if (!whole && !focused && edges.length > 150) continue;
      const plain = (edge.fix || edge.kind === "failed" ? 0.95 : 0.75 * crowding) * (whole ? 1 : 0.35);
      drawEdge(painter, edge, from, to, this.#near.size ? (focused ? 1 : 0.08) : plain);
    }
    const { things, steps } = this.#picture;
    for (const [id, box] of this.#boxes) {
      if (!inSight(box)) continue;
      const thing = things.get(id);
      const tip = thing
        ? this.#drawThing(painter, thing, box)
        : this.#drawCall(painter, /** @type {Step} */ (steps.get(id)), box);
      targets.push({ box, tip, act: () => this.select(id) });
    }
    painter.context.globalAlpha = 1;
    const first = steps.size ? t("Prompts") : t("Sessions");
    const headings = { prompt: first, file: t("Files"), command: t("Commands"), error: t("Errors") };
    for (const [kind, name] of this.#boxes.size ? Object.entries(headings) : []) {
      painter.text(name, COLUMNS[/** @type {Thing["kind"]} */ (kind)].x + 2, -22, "title", "muted");
    }
  }

  /** @param {(box: Box, colour: string) => void} mark */
  sketch(mark) {
    for (const [id, box] of this.#boxes) mark(box, COLUMNS[this.#picture.things.get(id)?.kind ?? "command"].colour);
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

  /** @param {string} id */
  #countsOf(id) {
    return this.#tally.counts.get(id) ?? noCounts();
  }

  /** @param {Edge} edge */
  #isFocused({ source, target }) {
    return (
      source === this.#focus ||
      target === this.#focus ||
      !this.#picture.things.has(source) ||
      !this.#picture.things.has(target)
    );
  }

  /**
   * @param {Thing} thing
   * @param {number} costliest
   */
  #boxOf(thing, costliest) {
    const { x, w } = COLUMNS[thing.kind];
    const share = this.#byCost && thing.kind !== "error" ? Math.sqrt(this.#countsOf(thing.id).cost / costliest) : null;
    const height = share === null ? HEIGHT : 26 + 20 * share;
    return {
      x,
      y: thing.row * PITCH + (HEIGHT - height) / 2,
      w: share === null ? w : w * (0.55 + 0.45 * share),
      h: height,
    };
  }

  /** Puts the calls of the selected file or command between it and their prompts. */
  #expand() {
    const { things, links, at, steps } = this.#picture;
    const id = this.#focus;
    const [kind, box] = [things.get(id)?.kind, this.#boxes.get(id)];
    if (!box || (kind !== "file" && kind !== "command")) return;
    const direct = (/** @type {Edge | Link} */ link) =>
      link.count !== 0 && (link.kind === "read" ? link.source === id : link.target === id && link.kind !== "retry");
    const calls = links.filter((link) => link.at <= at && direct(link) && steps.has(link.call)).slice(-MOST_CALLS);
    if (!calls.length) return;
    const top = Math.max(0, box.y - ((calls.length - 1) * (HEIGHT + 6)) / 2);
    /** @type {(kind: Edge["kind"], source: string, target: string) => Edge} */
    const edge = (kind, source, target) => ({ kind, source, target, count: 1, fix: false });
    const through = calls.flatMap(({ kind, source, target, call }, index) => {
      this.#boxes.set(call, { ...CALLS, y: top + index * (HEIGHT + 6), h: HEIGHT });
      return kind === "read"
        ? [edge("call", target, call), edge(kind, id, call)]
        : [edge("call", source, call), edge(kind, call, id)];
    });
    const prompts = new Set(through.map(({ source }) => source));
    this.#edges = [
      ...this.#edges.filter((old) => !(direct(old) && (prompts.has(old.source) || prompts.has(old.target)))),
      ...through,
    ];
  }

  /**
   * @param {Painter} painter
   * @param {Thing} thing
   * @param {Box} box
   */
  #drawThing(painter, thing, box) {
    const counts = this.#countsOf(thing.id);
    const { icon, colour } = COLUMNS[thing.kind];
    const step = this.#picture.steps.get(thing.kind === "error" ? counts.lastFailure : thing.id);
    const label = (thing.kind === "error" ? step?.result : "") || thing.label || (step ? titleOf(step) : t("Error"));
    const facts = dotted(
      this.#byCost && counts.cost && money(counts.cost),
      step && thing.kind !== "error" && titleOf(step),
      ...factsOf(thing, counts),
    );
    const mended = thing.kind === "command" && counts.fixed;
    const look = {
      icon: mended ? "check" : icon,
      colour: mended ? "good" : thing.kind === "file" && counts.write ? "write" : colour,
    };
    const loud = mended || (thing.kind !== "file" && thing.kind !== "command");
    painter.card(box, {
      ...look,
      loud,
      selected: thing.id === this.#picture.selected,
      dim: this.#near.size > 0 && !this.#near.has(thing.id),
    });
    drawLines(
      painter,
      box,
      label,
      ["file", "command"].includes(thing.kind) ? "code" : "body",
      facts,
      thing.kind === "file",
    );
    return dotted(label, facts);
  }

  /**
   * @param {Painter} painter
   * @param {Step} call
   * @param {Box} box
   */
  #drawCall(painter, call, box) {
    painter.card(box, {
      ...lookOf(call, call.state),
      loud: call.state !== "done",
      selected: call.id === this.#picture.selected,
    });
    drawLines(painter, box, dotted(titleOf(call), resultOf(call)), "body", clock(call.start), false);
    return dotted(call.label, resultOf(call));
  }

  /** @param {1 | -1} direction */
  #walk(direction) {
    const ids = [...this.#picture.things.keys()].filter((id) => this.#boxes.has(id));
    const next = ids[ids.indexOf(this.#focus) + direction];
    if (next) this.select(next);
  }
}

/**
 * @param {Thing} thing
 * @param {Counts} counts
 */
function factsOf({ kind }, { read, write, call, failed, fixed }) {
  if (kind === "error") return [counted(failed, "{n} time", "{n} times"), fixed && t("fixed")];
  if (kind === "command") return [counted(call, "{n} run", "{n} runs"), failed && t("{n} failed", { n: failed })];
  return [
    read && counted(read, "{n} read", "{n} reads"),
    write && counted(write, "{n} write", "{n} writes"),
    call && counted(call, "{n} run", "{n} runs"),
  ];
}

/**
 * @param {Painter} painter
 * @param {Box} box
 * @param {string} upper
 * @param {import("../canvas/paint.js").Font} font
 * @param {string} lower Left out of a card that is too small for it.
 * @param {boolean} isPath
 */
function drawLines(painter, { x, y, w, h: height }, upper, font, lower, isPath) {
  const both = height >= 32;
  painter.text(painter.fit(upper, font, w - 45, isPath), x + 37, y + height / 2 - (both ? 6.5 : 0), font, "text");
  if (both) painter.text(painter.fit(lower, "small", w - 45), x + 37, y + height / 2 + 8, "small", "muted");
}
