// Drawing that both graphs share: cards, icons and text that fits.

import { ICONS } from "../icons.js";
import { styled } from "../theme.js";

const MAX_MEASURED = 20_000;
// No card has room for more, and measuring is slow.
const MAX_CHARS = 240;

/** @typedef {{ x: number, y: number, w: number, h: number }} Box */
/** @typedef {"title" | "body" | "code" | "small"} Font */

/** @type {Map<string, Path2D>} */
const iconPaths = new Map();
/** @type {Map<string, number>} */
const widths = new Map();
/** @type {Map<string, string>} */
const fitted = new Map();

/** @param {Font} font */
function css(font) {
  if (font === "code") return `11.5px ${styled("mono")}`;
  return `${{ title: "600 12.5px", body: "12.5px", small: "11px" }[font]} ${styled("sans")}`;
}

/**
 * @template T
 * @param {Map<string, T>} cache
 * @param {string} key
 * @param {() => T} make
 */
function cached(cache, key, make) {
  let value = cache.get(key);
  if (value === undefined) {
    if (cache.size > MAX_MEASURED) cache.clear();
    value = make();
    cache.set(key, value);
  }
  return value;
}

export class Painter {
  /** @param {CanvasRenderingContext2D} context */
  constructor(context) {
    this.context = context;
    /** Off when zoomed out too far to read. */
    this.legible = true;
  }

  /**
   * @param {string} text
   * @param {Font} font
   */
  width(text, font) {
    return cached(widths, font + text, () => {
      this.context.font = css(font);
      return this.context.measureText(text.slice(0, MAX_CHARS)).width;
    });
  }

  /**
   * The text, or as much as fits with an ellipsis. A path keeps its end.
   * @param {string} text
   * @param {Font} font
   * @param {number} room
   */
  fit(text, font, room, keepEnd = false) {
    const full = this.width(text, font);
    if (full <= room + 0.5) return text;
    return cached(fitted, `${font}${Math.round(room)}${keepEnd}${text}`, () => {
      const letters = [...(keepEnd ? text.slice(-MAX_CHARS) : text.slice(0, MAX_CHARS))];
      this.context.font = css(font);
      for (let n = Math.ceil((letters.length * room) / full) + 2; n > 0; n--) {
        const cut = keepEnd ? `…${letters.slice(-n).join("")}` : `${letters.slice(0, n).join("").trimEnd()}…`;
        if (this.context.measureText(cut).width <= room) return keepEnd ? cut.replace(/^…[^/\\]*(?=[/\\])/, "…") : cut;
      }
      return "";
    });
  }

  /**
   * Two lines, broken at a space where there is one.
   * @param {string} text
   * @param {Font} font
   * @param {number} room
   */
  wrap(text, font, room) {
    const first = this.fit(text, font, room);
    if (first === text) return [text];
    const space = first.lastIndexOf(" ");
    const end = space > first.length * 0.6 ? space : first.length - 1;
    return [text.slice(0, end), this.fit(text.slice(end).trimStart(), font, room)];
  }

  /**
   * @param {string} text
   * @param {number} x
   * @param {number} y The middle of the line.
   * @param {Font} font
   * @param {string} colour
   * @param {CanvasTextAlign} [align]
   */
  text(text, x, y, font, colour, align = "left") {
    if (!this.legible || !text) return;
    Object.assign(this.context, {
      font: css(font),
      fillStyle: styled(colour),
      textAlign: align,
      textBaseline: "middle",
    });
    this.context.fillText(text, x, y);
  }

  /**
   * @param {Box} box
   * @param {{ fill?: string, tint?: number, stroke?: string, edge?: number, line?: number, radius?: number }} look
   *   `tint` and `edge` are the opacity of the fill and the stroke.
   */
  box({ x, y, w, h }, { fill, tint = 1, stroke, edge = 1, line = 1, radius = 8 }) {
    const { context } = this;
    const alpha = context.globalAlpha;
    context.beginPath();
    context.roundRect(x, y, w, h, radius);
    if (fill) {
      Object.assign(context, { fillStyle: styled(fill), globalAlpha: alpha * tint });
      context.fill();
    }
    if (stroke) {
      Object.assign(context, { strokeStyle: styled(stroke), lineWidth: line, globalAlpha: alpha * edge });
      context.stroke();
    }
    context.globalAlpha = alpha;
  }

  /**
   * A node's body, with its icon at the left. It hides the edges behind it even when it is dimmed.
   * @param {Box} box
   * @param {{ icon: string, colour: string, loud?: boolean, selected?: boolean, dim?: boolean }} look
   */
  card(box, { icon, colour, loud, selected, dim }) {
    this.context.globalAlpha = 1;
    this.box(box, { fill: dim ? "canvas" : "surface" });
    this.context.globalAlpha = dim ? 0.5 : 1;
    this.box(box, loud ? { fill: colour, tint: 0.09, stroke: colour, edge: 0.55 } : { stroke: "line-strong" });
    if (selected) this.box(grown(box, 2.5), { stroke: "accent", line: 2, radius: 10 });
    const middle = box.y + box.h / 2;
    this.box(
      { x: box.x + 7, y: middle - 11, w: 22, h: 22 },
      { fill: colour, tint: this.legible ? 0.14 : 1, radius: 6 },
    );
    this.icon(icon, box.x + 18, middle, colour);
  }

  /**
   * @param {string} name
   * @param {number} x Its centre.
   * @param {number} y
   * @param {string} colour
   */
  icon(name, x, y, colour) {
    if (!this.legible) return;
    const { context } = this;
    context.save();
    context.transform(0.85, 0, 0, 0.85, x - 6.8, y - 6.8);
    Object.assign(context, { strokeStyle: styled(colour), lineWidth: 1.6, lineCap: "round", lineJoin: "round" });
    context.stroke(cached(iconPaths, name, () => new Path2D(ICONS[name])));
    context.restore();
  }

  /**
   * @param {string} colour
   * @param {{ line?: number, alpha?: number, dash?: number[] }} look
   * @param {(context: CanvasRenderingContext2D) => void} trace
   */
  stroke(colour, { line = 1.5, alpha = 1, dash = [] }, trace) {
    const { context } = this;
    context.save();
    Object.assign(context, { strokeStyle: styled(colour), lineWidth: line, globalAlpha: alpha, lineCap: "round" });
    context.setLineDash(dash);
    context.beginPath();
    trace(context);
    context.stroke();
    context.restore();
  }
}

/**
 * @param {Box} box
 * @param {number} by
 * @returns {Box}
 */
export function grown({ x, y, w, h }, by) {
  return { x: x - by, y: y - by, w: w + 2 * by, h: h + 2 * by };
}
