// The dashboard. Each card is drawn as soon as its own figures arrive.

import { get } from "../api.js";
import { fill, h, picker } from "../dom.js";
import { t } from "../i18n/index.js";
import { rangePicker } from "../range.js";
import { currentRoute, href } from "../route.js";
import { drawHeatmap, drawUsage, loadPlotly } from "./charts.js";
import { commandBars, costBars, fileBars, headline, lengthBars, riskTable, toolBars } from "./lists.js";
import { weeklyReport } from "./weekly.js";

const DAY_MS = 86_400_000;

/** @import { Child } from "../dom.js" */

/**
 * @param {AbortSignal} signal
 * @returns {import("../types.js").Screen}
 */
export function dashboardScreen(signal) {
  const element = h("div", "page");
  document.title = `${t("Dashboard")} · cc-langfuse`;
  get("scope", {}, signal).then(
    (scope) => fill(element, dashboard(scope, signal)),
    (error) => fill(element, h("p", "notice error", error.message)),
  );
  return { element };
}

/**
 * @param {{ projects: string[], first_ms: number, last_ms: number }} scope
 * @param {AbortSignal} signal
 */
function dashboard({ projects, first_ms, last_ms }, signal) {
  const { query } = currentRoute();
  const days = query.get("days") ?? (Date.now() - last_ms < 29 * DAY_MS ? "30" : "0");
  const project = query.get("project") ?? "";
  const span = Math.min(Number(days) || Infinity, (last_ms - first_ms) / DAY_MS);
  const by = query.get("by")?.match(/^(hour|day|week)$/)?.[0] ?? (span <= 2 ? "hour" : span <= 120 ? "day" : "week");
  const address = (/** @type {Record<string, string>} */ change) => href(["dashboard"], { days, project, ...change });
  const ask = (/** @type {string} */ part) => get(`dashboard/${part}`, { days, project }, signal);
  loadPlotly();

  /**
   * @template T
   * @param {HTMLElement} body
   * @param {Promise<T>} figures
   * @param {(figures: T, body: HTMLElement) => Child | Child[] | Promise<void>} draw
   */
  function filled(body, figures, draw) {
    body.ariaBusy = "true";
    figures
      .then(async (found) => {
        const drawn =
          Array.isArray(found) && !found.length ? h("p", "none", t("Nothing in this period")) : await draw(found, body);
        if (drawn) fill(body, drawn);
      })
      .catch((error) => fill(body, h("p", "notice error", error.message)))
      .finally(() => (body.ariaBusy = "false"));
    return body;
  }

  /** @type {(title: string, columns: number, ask: Promise<any>, draw: Parameters<typeof filled<any>>[2], extra?: Child) => HTMLElement} */
  const card = (title, columns, figures, draw, extra) =>
    h(
      "section",
      `card span-${columns}`,
      h("header", {}, h("h2", {}, title), extra),
      filled(h("div", "body"), figures, draw),
    );

  const usage = ask(`usage-${by}`);
  const periods = [
    ["hour", t("By hour")],
    ["day", t("By day")],
    ["week", t("By week")],
  ];
  const period = h(
    "nav",
    "segmented",
    periods.map(([name, text]) =>
      h("a", { href: address({ by: name }), "aria-current": name === by ? "page" : undefined }, text),
    ),
  );
  const names = projects.filter(Boolean).map((name) => /** @type {[string, string]} */ ([name, name]));
  return [
    h(
      "div",
      "filters",
      h("h1", {}, t("Dashboard")),
      h("span", "grow"),
      picker(
        t("Project"),
        [["", t("All projects")], ...names],
        project,
        (name) => (location.hash = address({ project: name })),
      ),
      rangePicker(days, (other) => address({ days: other })),
    ),
    filled(h("div", "headline"), usage, ({ total }) => headline(total)),
    h(
      "div",
      "cards",
      card(
        t("Tokens and cost"),
        12,
        usage.then(({ rows }) => rows),
        (rows, body) => drawUsage(body, rows, by, signal),
        period,
      ),
      card(t("Cost by project"), 4, ask("projects"), (rows) =>
        costBars(rows, (name) => href(["project", name], { days })),
      ),
      card(t("Cost by model"), 4, ask("models"), (rows) => costBars(rows)),
      card(t("Session lengths"), 4, ask("lengths"), lengthBars),
      card(t("Tools"), 4, ask("tools"), toolBars),
      card(t("Tools by hour of the day"), 8, ask("hours"), (cells, body) => drawHeatmap(body, cells, signal)),
      card(t("Top commands"), 6, ask("commands"), commandBars),
      card(t("Most edited files"), 6, ask("files"), fileBars),
      card(t("Risky commands"), 6, ask("risks"), riskTable),
      card(t("Weekly report"), 6, ask("weekly"), weeklyReport),
    ),
  ];
}
