// Turns the layout's rows and lanes into pixels, leaving out the rows that are folded.

import { indexAtOrBefore } from "../session/playhead.js";

export const CARD_HEIGHT = 36;
export const GAP = 16;
/** From a card's left edge to the middle of its icon, through which edges run. */
export const SPINE = 18;
export const GUTTER = 96;
/** More room where work passes from the main thread to subagents, or back. */
export const HANDOVER_GAP = 26;
const LANES_LEFT = 52;
const TURN_GAP = 10;
const SLOT_GAP = 10;
const LANE_GAP = 28;
const MAIN = { width: 630, slots: 3 };
const AGENT = { width: 368, slots: 2 };
// What the first screen aims for.
const ROWS_AT_FIRST = 30;

/** @import { Fold, Cell } from "../types.js" */
/** @import { SessionModel } from "../session/model.js" */

/** @param {number} lane */
export function laneBox(lane) {
  if (!lane) return { x: 0, w: MAIN.width };
  return { x: LANES_LEFT + (lane - 1) * (AGENT.width + LANE_GAP), w: AGENT.width };
}

/** @param {Cell} place */
export function slotBox({ lane, slot }) {
  const { width, slots } = lane ? AGENT : MAIN;
  const pitch = (width + SLOT_GAP) / slots;
  return { x: laneBox(lane).x + slot * pitch, w: pitch - SLOT_GAP };
}

export class Lines {
  /** @type {(number | Fold)[]} A row, or a run that is folded into one line. */
  shown = [];
  /** @type {number[]} */
  tops = [];
  height = 0;
  /** @type {Map<string, Fold>} A run stays as it was when folded, so that it swallows nothing new. */
  closed = new Map();
  #lineOfRow = new Int32Array(0);
  #hidden = new Uint8Array(0);

  /** @param {SessionModel} model */
  constructor(model) {
    this.model = model;
  }

  /** Folds the older turns, and long runs if much is left. What arrives later stays open, so nothing jumps. */
  foldForFirstScreen() {
    if (this.model.rows.length <= 2 * ROWS_AT_FIRST) return;
    const folds = [...this.model.folds.values()].sort((a, b) => b.first - a.first);
    const turns = folds.filter((fold) => fold.kind === "turn");
    let rows = 0;
    for (const turn of turns) {
      if (rows >= ROWS_AT_FIRST) this.closed.set(turn.id, turn);
      else rows += turn.last - turn.first + 2;
    }
    for (const fold of folds) if (fold.kind === "run") this.closed.set(fold.id, fold);
  }

  /** @param {Fold} fold */
  toggle(fold) {
    if (!this.closed.delete(fold.id)) this.closed.set(fold.id, fold);
  }

  /**
   * Opens whatever hides a row, and says whether anything did.
   * @param {number} row
   */
  reveal(row) {
    if (!this.isHidden(row)) return false;
    for (const fold of this.#closedNow()) if (fold.first <= row && row <= fold.last) this.closed.delete(fold.id);
    return true;
  }

  measure() {
    const { rows } = this.model;
    const closedAt = new Map(this.#closedNow().map((fold) => [fold.first, fold]));
    this.#lineOfRow = new Int32Array(rows.length);
    this.#hidden = new Uint8Array(rows.length);
    this.shown = [];
    this.tops = [];
    let y = 0;
    for (let row = 0; row < rows.length; row++) {
      const fold = closedAt.get(row);
      if (fold?.kind !== "turn") {
        const line = this.shown.push(fold ?? row) - 1;
        if (line && this.isMain(line) !== this.isMain(line - 1)) y += HANDOVER_GAP;
        else if (rows[row]?.[0].kind === "turn" && !this.#hidden[row - 1]) y += TURN_GAP;
        this.tops.push(y);
        y += CARD_HEIGHT + GAP;
      }
      const last = fold?.last ?? row;
      this.#lineOfRow.fill(this.shown.length - 1, row, last + 1);
      if (fold) this.#hidden.fill(1, row, last + 1);
      row = last;
    }
    this.height = y;
  }

  /** @param {number} line A row is either the main thread's or its subagents'. */
  isMain(line) {
    const shown = this.shown[line];
    return !this.model.rows[typeof shown === "number" ? shown : shown.first]?.[0].place?.lane;
  }

  /**
   * The first and the last line of subagents between two rows.
   * @param {number} firstRow
   * @param {number} lastRow
   */
  shownWithin(firstRow, lastRow) {
    let [first, last] = [this.#lineOfRow[firstRow], this.#lineOfRow[lastRow]];
    while (first <= last && this.isMain(first)) first++;
    while (first <= last && this.isMain(last)) last--;
    return [first, last];
  }

  /** @param {number} row */
  isHidden(row) {
    return this.#hidden[row] === 1;
  }

  /** @param {number} row The top of its line, or of the line that it is folded into. */
  top(row) {
    return this.tops[this.#lineOfRow[row]] ?? this.height;
  }

  /** @param {number} y */
  lineAt(y) {
    return indexAtOrBefore(this.tops, y);
  }

  /** @param {number} y */
  rowAt(y) {
    const line = this.shown[this.lineAt(y)] ?? 0;
    return typeof line === "number" ? line : line.first;
  }

  /** A turn's fold grows with the turn. A run's can only shrink, as when a call in it fails. */
  #closedNow() {
    return [...this.closed.values()].flatMap((then) => {
      const now = this.model.folds.get(then.id);
      if (!now) return [];
      return now.kind === "turn" || now.last < then.last ? now : then;
    });
  }
}
