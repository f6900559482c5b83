// The icon, colour and name of a step, the same in every view.

import { counted, t } from "../i18n/index.js";

const LANE_COLOURS = 4;

/** @import { State, Step } from "../types.js" */

/** @type {Record<string, [icon: string, colour: string]>} By a step's kind, or a tool's action. */
const LOOKS = {
  session: ["flow", "muted"],
  turn: ["prompt", "accent"],
  prompt: ["prompt", "accent"],
  text: ["text", "muted"],
  thought: ["thought", "muted"],
  usage: ["chart", "muted"],
  error: ["error", "error"],
  compaction: ["compaction", "compaction"],
  notice: ["notice", "muted"],
  local: ["command", "muted"],
  read: ["read", "read"],
  search: ["search", "read"],
  write: ["write", "write"],
  command: ["command", "command"],
  web: ["web", "read"],
  agent: ["agent", "lane-1"],
  tool: ["tool", "muted"],
};

/** @param {number} lane */
export function laneColour(lane) {
  return lane ? `lane-${((lane - 1) % LANE_COLOURS) + 1}` : "accent";
}

/**
 * @param {Step} step
 * @param {State} state
 */
export function lookOf(step, state) {
  const [icon, colour] = LOOKS[step.action ?? step.kind];
  if (step.kind === "turn") return { icon, colour: "accent" };
  if (step.kind === "agent") return { icon, colour: laneColour(step.place?.lane ?? 1) };
  return { icon, colour: state === "error" || state === "warning" ? state : colour };
}

/** @param {Step} step */
export function titleOf(step) {
  switch (step.kind) {
    case "session":
      return t("Session");
    case "turn":
      return t("Turn {n}", { n: step.number ?? 0 });
    case "agent":
      return step.title || t("Subagent");
    case "prompt":
      return t("Prompt");
    case "text":
      return "Claude";
    case "thought":
      return t("Thinking");
    case "error":
      return t("API error");
    case "compaction":
      return t("Context compacted");
    case "notice":
      return step.action === "local" ? t("Local command") : t("Notification");
    default:
      return step.title ?? "";
  }
}

/** @param {Step} step */
export function resultOf(step) {
  return step.result || (step.lines ? counted(step.lines, "{n} line", "{n} lines") : "");
}

/** @param {State} state */
export function stateName(state) {
  return { running: t("Running"), done: t("Done"), warning: t("Warning"), error: t("Failed") }[state];
}
