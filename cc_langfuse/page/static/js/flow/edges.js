// Draws what joins the nodes of the flow graph: each lane's spine, forks and joins, and the ways to and from subagents.

import { grown } from "../canvas/paint.js";
import { laneColour } from "../session/look.js";
import { cellOf } from "./cards.js";
import { CARD_HEIGHT, GAP, HANDOVER_GAP, laneBox, SPINE } from "./lines.js";

const BEND = 8;

/** @import { Box, Painter } from "../canvas/paint.js" */
/** @import { Thread } from "../session/model.js" */
/** @import { Cell, Step } from "../types.js" */
/** @import { FlowView } from "./view.js" */
/** @typedef {(y: number) => number} Clamp Keeps a line that is thousands of rows long near the screen. */

/**
 * Down from one point, across at the height `y`, and on to the other.
 * @param {CanvasRenderingContext2D} path
 * @param {number[]} from
 * @param {number} y
 * @param {number[]} to
 */
function elbow(path, [x1, y1], y, [x2, y2]) {
  path.moveTo(x1, y1);
  path.arcTo(x1, y, x2, y, BEND);
  path.arcTo(x2, y, x2, y2, BEND);
  path.lineTo(x2, y2);
}

/**
 * Straight down, with a swing across between the two heights.
 * @param {CanvasRenderingContext2D} path
 * @param {number[]} from
 * @param {number[]} between
 * @param {number[]} to
 */
function swing(path, [x1, y1], [top, bottom], [x2, y2]) {
  path.moveTo(x1, y1);
  path.lineTo(x1, top);
  path.bezierCurveTo(x1, bottom, x2, top, x2, bottom);
  path.lineTo(x2, y2);
}

/**
 * @param {Painter} painter
 * @param {FlowView} flow
 * @param {Box} view
 * @param {Step[]} visible
 */
export function drawEdges(painter, flow, view, visible) {
  const near = grown(view, 3 * CARD_HEIGHT);
  /** @type {Clamp} */
  const clamp = (y) => Math.min(Math.max(y, near.y), near.y + near.h);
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
 * @param {Cell} place
 */
function traceBranch(path, flow, step, place) {
  const { x, y } = cellOf(flow, place);
  const spine = laneBox(place.lane).x + SPINE;
  const bottom = y + CARD_HEIGHT;
  elbow(path, [spine, y - GAP], y - GAP / 2, [x + SPINE, y]);
  const continues = (place.lane > 0 || flow.spineEnd > bottom) && !flow.launchedLanes.has(step.id);
  if (continues && flow.playhead.stateOf(step) !== "running") {
    elbow(path, [x + SPINE, bottom], bottom + GAP / 2, [spine, bottom + GAP]);
  }
}

/**
 * @param {CanvasRenderingContext2D} path
 * @param {FlowView} flow
 * @param {Cell} place
 * @param {Clamp} clamp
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
 * @param {Clamp} clamp
 */
function drawThread(painter, flow, { head, steps, returnsTo }, clamp) {
  const { lines, model, playhead } = flow;
  const last = playhead.hasBegun(head) ? steps.findLast((step) => playhead.hasBegun(step)) : undefined;
  if (!head.place || !last?.place) return;
  // Lanes show only from their first to their last row in sight, so that they do not cross a stack of folded turns.
  const [first, final] = lines.shownWithin(head.place.row, last.place.row);
  if (first > final) return;
  const colour = laneColour(head.place.lane);
  const x = laneBox(head.place.lane).x + SPINE;
  const top = clamp(lines.tops[first]);
  const bottom = clamp(lines.tops[final] + CARD_HEIGHT);
  const alpha = flow.causes.size > 0 && !flow.causes.has(head) ? 0.25 : 0.85;
  if (top < bottom) {
    drawBands(
      painter,
      flow,
      head.place.lane,
      Math.max(first, lines.lineAt(top)),
      Math.min(final, lines.lineAt(bottom)),
    );
    painter.stroke(colour, { alpha: alpha * 0.6 }, (path) => swing(path, [x, top], [top, top], [x, bottom]));
  }
  const launch = model.steps.get(head.launch ?? "")?.place;
  if (launch && !lines.isHidden(launch.row)) {
    const from = cellOf(flow, launch);
    const y = clamp(from.y + CARD_HEIGHT);
    const between = [Math.max(y, top - GAP - HANDOVER_GAP), top];
    if (y < top) painter.stroke(colour, { alpha }, (path) => swing(path, [from.x + SPINE, y], between, [x, top]));
  }
  const next = model.steps.get(returnsTo ?? "");
  if (next?.place && playhead.hasBegun(next) && !lines.isHidden(next.place.row)) {
    const to = cellOf(flow, next.place);
    const y = clamp(to.y);
    const between = [Math.max(bottom, y - GAP - HANDOVER_GAP), y];
    const look = { alpha, dash: [4, 4] };
    if (bottom < y) painter.stroke(colour, look, (path) => swing(path, [x, bottom], between, [to.x + SPINE, y]));
  }
}

/**
 * A lane's tint, broken wherever the main thread goes on beside a subagent in the background.
 * @param {Painter} painter
 * @param {FlowView} flow
 * @param {number} lane
 * @param {number} first A line.
 * @param {number} last
 */
function drawBands(painter, { lines }, lane, first, last) {
  const { x, w } = laneBox(lane);
  for (let start = first, line = first; line <= last + 1; line++) {
    if (line <= last && !lines.isMain(line)) continue;
    const [top, bottom] = [lines.tops[start], lines.tops[line - 1] + CARD_HEIGHT];
    const band = { x: x - 8, y: top - 7, w: w + 16, h: bottom - top + 14 };
    if (start < line) painter.box(band, { fill: laneColour(lane), tint: 0.07, radius: 13 });
    start = line + 1;
  }
}
