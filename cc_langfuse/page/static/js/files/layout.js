// Turns the files-and-commands graph into boxes and edges, at one moment and with one selection.

import { noCounts, tally } from "./tally.js";

export const PITCH = 48;
const HEIGHT = 36;
const MOST_CALLS = 12;
const CALLS = { x: 292, w: 140 };
const PROMPTS = { x: 0, w: 260, drop: 0, icon: "prompt", colour: "accent" };
/** Commands and errors lie half a row lower, so that an edge past a column runs between its cards. */
export const COLUMNS = {
  session: { ...PROMPTS, icon: "flow" },
  prompt: PROMPTS,
  agent: { x: 16, w: 244, drop: 0, icon: "agent", colour: "lane-1" },
  file: { x: 464, w: 230, drop: 0, icon: "file", colour: "read" },
  command: { x: 774, w: 220, drop: 0.5, icon: "command", colour: "command" },
  error: { x: 1054, w: 220, drop: 0.5, icon: "error", colour: "error" },
};

/** @import { Box } from "../canvas/paint.js" */
/** @import { Link, Step, FileNode } from "../types.js" */
/** @import { Edge } from "./tally.js" */
/**
 * @typedef {object} Picture
 * @property {Map<string, FileNode>} fileNodes
 * @property {Link[]} links
 * @property {number} at
 * @property {string} selected A node, or a call.
 * @property {Map<string, Step>} steps
 */

export class FilesLayout {
  /**
   * @param {Picture} picture
   * @param {{ byCost: boolean, hiddenKinds: Set<string> }} options
   */
  constructor(picture, { byCost, hiddenKinds }) {
    const { fileNodes, links, at, selected } = picture;
    const { edges, counts } = tally(links, at);
    this.picture = picture;
    this.byCost = byCost;
    this.counts = counts;
    const present = [...fileNodes.values()].filter((fileNode) => counts.has(fileNode.id));
    const costliest = present.reduce((most, fileNode) => Math.max(most, this.countsOf(fileNode.id).cost), 1e-9);
    /** The nodes that have appeared, and the calls of the one in focus. */
    this.boxes = new Map(present.map((fileNode) => [fileNode.id, this.#boxOf(fileNode, costliest)]));
    const own = links.find((link) => link.call === selected && ["read", "write", "call"].includes(link.kind));
    /** The selected node, or the file or command of the selected call. */
    this.focus = fileNodes.has(selected) || !own ? selected : own.kind === "read" ? own.source : own.target;
    this.edges = this.#expanded(edges).filter(
      ({ kind, source, target }) => !hiddenKinds.has(kind) && this.boxes.has(source) && this.boxes.has(target),
    );
    const ends = this.edges.filter((edge) => this.isFocused(edge)).flatMap(({ source, target }) => [source, target]);
    /** The focus and its neighbours. */
    this.near = new Set(this.boxes.has(this.focus) ? [this.focus, ...ends] : []);
    this.bottom = [...this.boxes.values()].reduce((most, box) => Math.max(most, box.y + PITCH), 0);
  }

  /** @param {string} id */
  countsOf(id) {
    return this.counts.get(id) ?? noCounts();
  }

  /** @param {Edge} edge */
  isFocused({ source, target }) {
    return [source, target].some((id) => id === this.focus || !this.picture.fileNodes.has(id));
  }

  /**
   * @param {FileNode} fileNode
   * @param {number} costliest
   * @returns {Box}
   */
  #boxOf(fileNode, costliest) {
    const { x, w, drop } = COLUMNS[fileNode.kind];
    const y = (fileNode.row + drop) * PITCH;
    if (!this.byCost || fileNode.kind === "error") return { x, y, w, h: HEIGHT };
    const share = Math.sqrt(this.countsOf(fileNode.id).cost / costliest);
    const height = 26 + 20 * share;
    return { x, y: y + (HEIGHT - height) / 2, w: w * (0.5 + 0.5 * share), h: height };
  }

  /** @param {Edge[]} edges Those of the file or command in focus go through its calls instead. */
  #expanded(edges) {
    const { fileNodes, links, at, steps } = this.picture;
    const id = this.focus;
    const [kind, box] = [fileNodes.get(id)?.kind, this.boxes.get(id)];
    if (!box || (kind !== "file" && kind !== "command")) return edges;
    /** @param {Edge | Link} link */
    const direct = ({ kind, source, target, count }) =>
      count !== 0 && kind !== "retry" && (kind === "read" ? source : target) === id;
    const calls = links.filter((link) => link.at <= at && direct(link) && steps.has(link.call)).slice(-MOST_CALLS);
    const top = Math.max(0, box.y - ((calls.length - 1) * (HEIGHT + 6)) / 2);
    /** @type {(kind: Edge["kind"], source: string, target: string) => Edge} */
    const edge = (kind, source, target) => ({ kind, source, target, count: 1, fix: false });
    const through = calls.flatMap(({ kind, source, target, call }, index) => {
      this.boxes.set(call, { ...CALLS, y: top + index * (HEIGHT + 6), h: HEIGHT });
      return kind === "read"
        ? [edge("call", target, call), edge(kind, id, call)]
        : [edge("call", source, call), edge(kind, call, id)];
    });
    const prompts = new Set(calls.map(({ kind, source, target }) => (kind === "read" ? target : source)));
    return [
      ...edges.filter((old) => !(direct(old) && (prompts.has(old.source) || prompts.has(old.target)))),
      ...through,
    ];
  }
}
