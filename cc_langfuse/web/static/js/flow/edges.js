// Draws what joins the nodes of the flow graph: each lane's spine, forks and joins, and the ways to and from subagents.

import { grown } from "../canvas/paint.js";
import { laneColour } from "../session/look.js";
import { cellOf } from "./cards.js";
import { CARD_HEIGHT, GAP, laneBox, SPINE } from "./lines.js";

const BEND = 7;

/** @import { Box, Painter } from "../canvas/paint.js" */
/** @import { Thread } from "../session/model.js" */
/** @import { Place, Step } from "../types.js" */
/** @import { FlowView } from "./view.js" */

/**
 * Down from one point, across at the height `y`, and on to the other.
 * @param {CanvasRenderingContext2D} path
 * @param {number[]} from
 * @param {number} y
 * @param {number[]} to
 */
function elbow(path, [x1, y1], y, [x2, y2]) {
  path.moveTo(x1, y1);
  if (x1 !== x2) {
    path.arcTo(x1, y, x2, y, Math.min(BEND, Math.abs(y - y1)));
    path.arcTo(x2, y, x2, y2, Math.min(BEND, Math.abs(y2 - y)));
  }
  path.lineTo(x2, y2);
}

/**
 * @param {Painter} painter
 * @param {FlowView} flow
 * @param {Box} view
 * @param {Step[]} visible
 */
export function drawEdges(painter, flow, view, visible) {
  const near = grown(view, 2 * CARD_HEIGHT);
  const clamp = (/** @type {number} */ y) => Math.min(Math.max(y, near.y), near.y + near.h);
  for (const thread of flow.model.threads.values()) drawThread(painter, flow, thread, clamp);
  painter.stroke("edge", {}, (path) => {
    path.moveTo(SPINE, clamp(CARD_HEIGHT));
    path.lineTo(SPINE, clamp(flow.spineEnd));
  });
  for (const step of visible) {
    const { place } = step;
    if (!place?.slot) continue;
    const lit = flow.causes.has(step);
    const colour = lit ? "accent" : place.lane ? laneColour(place.lane) : "edge";
    painter.stroke(colour, { alpha: place.lane && !lit ? 0.5 : 1 }, (path) => traceBranch(path, flow, step, place));
  }
  painter.stroke("accent", { line: 2 }, (path) => {
    for (const step of flow.causes) if (step.place && step.kind !== "turn") traceCauses(path, flow, step.place, clamp);
  });
}

/**
 * A call beside the first of its row leaves the spine above it, and comes back below once it is done.
 * @param {CanvasRenderingContext2D} path
 * @param {FlowView} flow
 * @param {Step} step
 * @param {Place} place
 */
function traceBranch(path, flow, step, place) {
  const { x, y } = cellOf(flow, place);
  const spine = laneBox(place.lane).x + SPINE;
  const bottom = y + CARD_HEIGHT;
  elbow(path, [spine, y - GAP], y - GAP / 2, [x + SPINE, y]);
  const continues = place.lane > 0 || flow.spineEnd > bottom;
  if (continues && flow.playhead.stateOf(step) !== "running") {
    elbow(path, [x + SPINE, bottom], bottom + GAP / 2, [spine, bottom + GAP]);
  }
}

/**
 * @param {CanvasRenderingContext2D} path
 * @param {FlowView} flow
 * @param {Place} place
 * @param {(y: number) => number} clamp
 */
function traceCauses(path, flow, place, clamp) {
  for (const id of place.after) {
    const before = flow.model.steps.get(id)?.place;
    if (before?.lane !== place.lane) continue;
    const [top, bottom] = [clamp(flow.lines.top(before.row) + CARD_HEIGHT), clamp(flow.lines.top(place.row))];
    if (top >= bottom) continue;
    path.moveTo(laneBox(place.lane).x + SPINE, top);
    path.lineTo(laneBox(place.lane).x + SPINE, bottom);
  }
}

/**
 * @param {Painter} painter
 * @param {FlowView} flow
 * @param {Thread} thread
 * @param {(y: number) => number} clamp
 */
function drawThread(painter, flow, { head, steps, returnsTo }, clamp) {
  const { lines, model, playhead } = flow;
  const last = steps.findLast((step) => playhead.hasBegun(step));
  if (!head.place || !last?.place) return;
  if (lines.isHidden(head.place.row) && lines.top(head.place.row) === lines.top(last.place.row)) return;
  const colour = laneColour(head.place.lane);
  const { x, w } = laneBox(head.place.lane);
  const top = clamp(lines.top(head.place.row));
  const bottom = clamp(lines.top(last.place.row) + CARD_HEIGHT);
  const faded = flow.causes.size > 0 && !flow.causes.has(head);
  const look = { alpha: faded ? 0.25 : 0.8 };
  // Edges of neighbouring lanes share the gap between two rows.
  const level = GAP / 2 + ((head.place.lane % 3) - 1) * 2.5;
  if (top < bottom) {
    const lane = { x: x - 9, y: top - 5, w: w + 18, h: bottom - top + 10 };
    painter.box(lane, { fill: colour, tint: 0.055, radius: 12 });
    painter.stroke(colour, { alpha: faded ? 0.25 : 0.5 }, (path) =>
      elbow(path, [x + SPINE, top], top, [x + SPINE, bottom]),
    );
  }
  const launch = model.steps.get(head.launch ?? "")?.place;
  if (launch && !lines.isHidden(launch.row)) {
    const from = cellOf(flow, launch);
    const y = clamp(from.y + CARD_HEIGHT);
    const points = [
      [from.x + 3 * SPINE, y],
      [x + SPINE, top],
    ];
    if (y < top) painter.stroke(colour, look, (path) => elbow(path, points[0], y + level, points[1]));
  }
  const next = model.steps.get(returnsTo ?? "");
  if (next?.place && playhead.hasBegun(next) && !lines.isHidden(next.place.row)) {
    const to = cellOf(flow, next.place);
    const y = clamp(to.y);
    const points = [
      [x + SPINE, bottom],
      [to.x + 3 * SPINE, y],
    ];
    if (bottom < y)
      painter.stroke(colour, { ...look, dash: [4, 4] }, (path) => elbow(path, points[0], y - level, points[1]));
  }
}
