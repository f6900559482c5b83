// Draws the edges of the files-and-commands graph, each kind in its own way.

import { t } from "../i18n/index.js";

/** @import { Box, Painter } from "../canvas/paint.js" */
/** @import { LinkKind } from "../types.js" */

/**
 * `shift` parts the kinds that join the same two nodes, so that there and back make a visible cycle.
 * @type {Record<LinkKind, { name: string, colour: string, dash?: number[], shift: number }>}
 */
export const EDGE_LOOKS = {
  call: { name: t("call"), colour: "faint", shift: -6 },
  read: { name: t("read"), colour: "read", shift: 6 },
  write: { name: t("write"), colour: "write", shift: -6 },
  result: { name: t("result"), colour: "muted", dash: [1, 4], shift: 9 },
  spawn: { name: t("spawn"), colour: "lane-1", shift: -4 },
  failed: { name: t("failed"), colour: "error", shift: -5 },
  retry: { name: t("retry"), colour: "warning", dash: [5, 4], shift: 3 },
};

/**
 * The four points of a Bézier curve from one box to another.
 * @param {Box} from
 * @param {Box} to
 * @param {LinkKind} kind
 */
function curve(from, to, kind) {
  const { shift } = EDGE_LOOKS[kind];
  const [y1, y2] = [from.y + from.h / 2 + shift, to.y + to.h / 2 + shift];
  if (Math.abs(from.x - to.x) < 30) {
    const bow = Math.min(from.x, to.x) - (kind === "spawn" ? 22 : 38) - Math.min(20, Math.abs(y2 - y1) / 20);
    return [from.x, y1, bow, y1, bow, y2, to.x, y2];
  }
  const forward = from.x < to.x;
  const [x1, x2] = forward ? [from.x + from.w, to.x] : [from.x, to.x + to.w];
  if (kind === "write" && !forward) {
    // From an error back to the edit that answered it, under the command that lies between them.
    const [bottom, end] = [from.y + from.h, y2 + 18];
    return [x1 + 18, bottom, x1 + 18, Math.max(bottom, end) + 46, x2 + 140, end + 40, x2, end];
  }
  const reach = (x2 - x1) * 0.5;
  return [x1, y1, x1 + reach, y1, x2 - reach, y2, x2, y2];
}

/**
 * @param {Painter} painter
 * @param {{ kind: LinkKind, count: number, fix: boolean }} edge
 * @param {Box} from
 * @param {Box} to
 * @param {number} alpha
 */
export function drawEdge(painter, { kind, count, fix }, from, to, alpha) {
  const [x1, y1, cx1, cy1, cx2, cy2, x2, y2] = curve(from, to, kind);
  const { colour, dash } = EDGE_LOOKS[kind];
  const line = Math.min(3.2, 1.2 + 0.5 * Math.log2(count || 1));
  /** @param {CanvasRenderingContext2D} path */
  const trace = (path) => {
    path.moveTo(x1, y1);
    path.bezierCurveTo(cx1, cy1, cx2, cy2, x2, y2);
  };
  if (fix) painter.stroke("good", { line: line + 7, alpha: alpha * 0.28 }, trace);
  painter.stroke(colour, { line, alpha, dash }, trace);
  const heading = Math.atan2(y2 - cy2, x2 - cx2);
  painter.stroke(colour, { line: 1.5, alpha }, (path) => {
    for (const side of [-0.5, 0.5]) {
      path.moveTo(x2, y2);
      path.lineTo(x2 - 7 * Math.cos(heading + side), y2 - 7 * Math.sin(heading + side));
    }
  });
}
