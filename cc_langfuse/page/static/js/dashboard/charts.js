// The two charts that Plotly draws.

import { h } from "../dom.js";
import { t } from "../i18n/index.js";
import { styled } from "../theme.js";

const HOUR_MS = 3_600_000;
const CLEAR = "rgba(0,0,0,0)";
const MOST_TOOLS = 10;
// Plotly adds inline styles for maps, which the page's policy refuses, unless an element has this id.
const MAP_STYLES = "17ae9e42e4fa3e7c06fe95ec91b1119e5a4c05dc79afabe050bbaba88da47580";
// Without the bar of buttons there is none that would send a chart to Plotly's cloud.
const CONFIG = { displayModeBar: false, showSendToCloud: false, responsive: true, showTips: false };

/** @import { UsageRow } from "../types.js" */

/** @type {Promise<any>} Null if it could not be fetched. */
const plotly = new Promise((resolve) => {
  const done = () => resolve(Reflect.get(window, "Plotly") ?? null);
  document.head.append(
    h("meta", { id: MAP_STYLES }),
    h("script", { src: "/plotly.min.js", onload: done, onerror: done }),
  );
});

/** @param {string} text Plotly reads a little HTML in labels, and templates in hover texts. */
function plain(text) {
  return text.replace(/[&<>%]/g, (letter) => `&#${letter.charCodeAt(0)};`);
}

/**
 * Draws the chart, or brings the one that is there up to date, keeping its zoom and its hidden series.
 * @param {HTMLElement} body
 * @param {{ data: object[], layout: object }} figure
 * @param {AbortSignal} signal
 */
async function plot(body, { data, layout }, signal) {
  const Plotly = await plotly;
  if (!Plotly) throw new Error(t("Could not load this"));
  if (signal.aborted) return;
  const chart = body.querySelector(".chart") ?? h("div", "chart");
  if (!chart.isConnected) {
    body.replaceChildren(chart);
    signal.addEventListener("abort", () => Plotly.purge(chart));
  }
  const font = { family: styled("sans"), size: 11, color: styled("muted") };
  const hoverlabel = {
    bgcolor: styled("surface"),
    bordercolor: styled("line-strong"),
    font: { ...font, size: 12, color: styled("text") },
  };
  const common = { font, hoverlabel, paper_bgcolor: CLEAR, plot_bgcolor: CLEAR, uirevision: "kept" };
  await Plotly.react(chart, data, { ...common, ...layout }, CONFIG);
}

/**
 * Every period from the first to the last, so that the cost line drops to zero where nothing ran.
 * @param {UsageRow[]} rows
 * @param {number} step
 */
function periodsOf(rows, step) {
  // Keys are local times. Read as UTC they stay what they say, and an hour that the clocks repeat adds up.
  const times = rows.map(({ key }) => Date.parse(`${key.length > 10 ? key.slice(0, 16) : `${key}T00:00`}Z`));
  const all = [...new Set(times.flatMap((time) => [time - step, time, time + step]))]
    .sort((a, b) => a - b)
    .slice(1, -1);
  /** @param {(row: UsageRow) => number | null} value */
  const series = (value) => {
    /** @type {Map<number, number | null>} */
    const sums = new Map(all.map((time) => [time, 0]));
    for (const [index, row] of rows.entries()) {
      sums.set(times[index], value(row) === null ? null : (sums.get(times[index]) ?? 0) + (value(row) ?? 0));
    }
    return [...sums.values()];
  };
  const spare = Math.max(0.6, (14 - (all[all.length - 1] - all[0]) / step) / 2) * step;
  const text = (/** @type {number} */ time) => new Date(time).toISOString().slice(0, 16);
  return { x: all.map(text), range: [text(all[0] - spare), text(all[all.length - 1] + spare)], series };
}

/**
 * @param {HTMLElement} body
 * @param {UsageRow[]} rows
 * @param {string} by
 * @param {AbortSignal} signal
 */
export function drawUsage(body, rows, by, signal) {
  const step = HOUR_MS * (by === "hour" ? 1 : by === "day" ? 24 : 7 * 24);
  const { x, range, series } = periodsOf(rows, step);
  const kinds = /** @type {const} */ ([
    ["cache_read_tokens", t("Cache read"), "series-1"],
    ["cache_write_tokens", t("Cache write"), "series-2"],
    ["input_tokens", t("Input"), "series-3"],
    ["output_tokens", t("Output"), "series-4"],
  ]);
  const figure = {
    data: [
      ...kinds.map(([field, name, colour]) => {
        const y = series((row) => row.usage[field]);
        return {
          type: "bar",
          name,
          x,
          y,
          width: 0.78 * step,
          marker: { color: styled(colour), line: { width: 0 } },
          hovertemplate: "%{y:,}",
        };
      }),
      {
        type: "scatter",
        name: t("Cost"),
        mode: x.length > 60 ? "lines" : "lines+markers",
        x,
        y: series((row) => row.usage.cost_usd),
        yaxis: "y2",
        line: { color: styled("text"), width: 1.5 },
        marker: { size: 5 },
        hovertemplate: "$%{y:,.2f}",
      },
    ],
    layout: {
      barmode: "stack",
      hovermode: "x unified",
      margin: { l: 44, r: 52, t: 8, b: 28 },
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
      xaxis: {
        type: "date",
        range,
        showgrid: false,
        tickformat: by === "hour" ? "%m-%d %H:%M" : "%Y-%m-%d",
        nticks: 10,
        ticklabelstandoff: 6,
        spikethickness: 1,
      },
      yaxis: {
        ticksuffix: " ",
        gridcolor: styled("line"),
        zerolinecolor: styled("line-strong"),
        rangemode: "tozero",
        fixedrange: true,
        nticks: 5,
      },
      yaxis2: {
        overlaying: "y",
        side: "right",
        showgrid: false,
        zeroline: false,
        rangemode: "tozero",
        tickprefix: " $",
        fixedrange: true,
        tickmode: "auto",
        nticks: 5,
      },
    },
  };
  return plot(body, figure, signal);
}

/**
 * @param {HTMLElement} body
 * @param {{ tool: string, hour: number, calls: number }[]} cells
 * @param {AbortSignal} signal
 */
export function drawHeatmap(body, cells, signal) {
  const hours = Array.from({ length: 24 }, (_, hour) => hour);
  /** @type {Map<string, number[]>} */
  const byTool = new Map(cells.map(({ tool }) => [tool, hours.map(() => 0)]));
  for (const { tool, hour, calls } of cells) byTool.get(tool)?.splice(hour, 1, calls);
  const total = (/** @type {number[]} */ calls) => calls.reduce((sum, n) => sum + n);
  const rows = [...byTool].sort((a, b) => total(b[1]) - total(a[1])).slice(0, MOST_TOOLS);
  const figure = {
    data: [
      {
        type: "heatmap",
        x: hours,
        // On a linear scale, one busy tool would leave all the others blank.
        z: rows.map(([, calls]) => calls.map(Math.sqrt)),
        zmin: 0,
        customdata: rows.map(([, calls]) => calls),
        colorscale: [
          [0, styled("raised")],
          [1, styled("accent")],
        ],
        showscale: false,
        xgap: 3,
        ygap: 3,
        hovertemplate: "%{x}:00 · %{customdata:,}<extra></extra>",
      },
    ],
    layout: {
      margin: { l: 8, r: 0, t: 0, b: 24 },
      xaxis: { dtick: 3, tick0: 0, ticksuffix: ":00", showgrid: false, zeroline: false, ticks: "", fixedrange: true },
      yaxis: {
        tickvals: rows.map((_, index) => index),
        ticktext: rows.map(([tool]) => `${plain(tool.length > 22 ? `…${tool.slice(-21)}` : tool)}  `),
        autorange: "reversed",
        automargin: true,
        showgrid: false,
        zeroline: false,
        ticks: "",
        fixedrange: true,
      },
    },
  };
  return plot(body, figure, signal);
}
