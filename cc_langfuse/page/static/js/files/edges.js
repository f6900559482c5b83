// Draws the edges of the files-and-commands graph, each kind in its own way.

import { t } from "../i18n/index.js";
import { COLUMNS } from "./layout.js";

/** @import { Box, Painter } from "../canvas/paint.js" */
/** @import { LinkKind } from "../types.js" */

/**
 * `shift` parts the kinds that join the same two nodes, so that there and back make a visible cycle.
 * @type {Record<LinkKind, { name: string, colour: string, dash?: number[], shift: number }>}
 */
export const EDGE_LOOKS = {
  call: { name: t("call"), colour: "faint", shift: 0 },
  read: { name: t("read"), colour: "read", shift: 8 },
  write: { name: t("write"), colour: "write", shift: -8 },
  result: { name: t("result"), colour: "muted", dash: [1, 4], shift: 9 },
  spawn: { name: t("spawn"), colour: "lane-1", shift: -4 },
  failed: { name: t("failed"), colour: "error", shift: 4 },
  retry: { name: t("retry"), colour: "warning", dash: [5, 4], shift: 10 },
};

/**
 * From one box to another. An edge past a column bends beside it and crosses it level, between two of its cards.
 * @param {CanvasRenderingContext2D} path
 * @param {Box} from
 * @param {Box} to
 * @param {LinkKind} kind
 * @returns {[x: number, y: number, heading: 1 | -1]} Where it ends.
 */
function trace(path, from, to, kind) {
  const { shift } = EDGE_LOOKS[kind];
  const forward = from.x < to.x;
  const [x1, x2] = forward ? [from.x + from.w, to.x] : [from.x, to.x + to.w];
  const [y1, y2] = [from.y + from.h / 2 + shift, to.y + to.h / 2 + shift];
  if (Math.abs(from.x - to.x) < 30) {
    const bow = Math.min(from.x, to.x) - (kind === "spawn" ? 18 : 30) - Math.min(16, Math.abs(y2 - y1) / 20);
    path.moveTo(from.x, y1);
    path.bezierCurveTo(bow, y1, bow, y2, to.x, y2);
    return [to.x, y2, 1];
  }
  const { file, command } = COLUMNS;
  const pastFiles = from.x < file.x && to.x >= command.x;
  const pastCommands = Math.min(from.x, to.x) < command.x && Math.max(from.x, to.x) > command.x;
  const [start, end] = [
    pastCommands && forward ? y1 - shift : y1,
    pastFiles || (pastCommands && !forward) ? y2 - shift : y2,
  ];
  const bendFrom = pastCommands && forward ? command.x + command.w : x1;
  const bendTo = pastFiles ? file.x - 10 : pastCommands && !forward ? command.x + command.w : x2;
  const middle = (bendFrom + bendTo) / 2;
  path.moveTo(x1, start);
  path.lineTo(bendFrom, start);
  path.bezierCurveTo(middle, start, middle, end, bendTo, end);
  path.lineTo(x2, end);
  return [x2, end, forward ? 1 : -1];
}

/**
 * @param {Painter} painter
 * @param {{ kind: LinkKind, count: number, fix: boolean }} edge
 * @param {Box} from
 * @param {Box} to
 * @param {number} alpha
 */
export function drawEdge(painter, { kind, count, fix }, from, to, alpha) {
  const { colour, dash } = EDGE_LOOKS[kind];
  const line = Math.min(3.2, 1.2 + 0.5 * Math.log2(count || 1));
  let [x, y, heading] = [0, 0, 1];
  if (fix) painter.stroke("good", { line: line + 6, alpha: alpha * 0.28 }, (path) => trace(path, from, to, kind));
  painter.stroke(colour, { line, alpha, dash }, (path) => ([x, y, heading] = trace(path, from, to, kind)));
  painter.stroke(colour, { line: 1.5, alpha }, (path) => {
    path.moveTo(x - 6 * heading, y - 3.5);
    path.lineTo(x, y);
    path.lineTo(x - 6 * heading, y + 3.5);
  });
}
