// The whole scene in a strip, with a frame around what is in view. Dragging on it moves the view.

import { h } from "../dom.js";
import { styled } from "../theme.js";

const WIDTH = 48;
const MAX_HEIGHT = 300;
const MAX_SCALE = 0.12;

/** @import { Box } from "./paint.js" */
/** @import { Scene } from "./stage.js" */

export class Minimap {
  stale = true;
  #scale = 1;

  /**
   * @param {Scene} scene
   * @param {(y: number) => void} centreOn
   */
  constructor(scene, centreOn) {
    this.scene = scene;
    this.canvas = h("canvas");
    this.frame = h("div", "frame");
    this.element = h("div", { class: "minimap", "aria-hidden": true }, this.canvas, this.frame);
    this.canvas.onpointerdown = this.canvas.onpointermove = (event) => {
      if (!event.buttons) return;
      this.canvas.setPointerCapture(event.pointerId);
      centreOn(scene.bounds().y + event.offsetY / this.#scale);
    };
  }

  /** @param {Box} view */
  paint(view) {
    const bounds = this.scene.bounds();
    this.element.hidden = view.y <= bounds.y && view.y + view.h >= bounds.y + bounds.h;
    if (this.element.hidden) return;
    if (this.stale) this.#sketch(bounds);
    this.frame.style.transform = `translateY(${(view.y - bounds.y) * this.#scale}px)`;
    this.frame.style.height = `${Math.max(4, view.h * this.#scale)}px`;
  }

  /** @param {Box} bounds */
  #sketch(bounds) {
    this.stale = false;
    const down = Math.min(MAX_SCALE, MAX_HEIGHT / bounds.h);
    const across = WIDTH / bounds.w;
    const height = Math.max(24, Math.ceil(bounds.h * down));
    this.#scale = down;
    this.canvas.width = WIDTH * devicePixelRatio;
    this.canvas.height = height * devicePixelRatio;
    this.canvas.style.height = `${height}px`;
    const context = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    context.scale(devicePixelRatio, devicePixelRatio);
    /** @type {Map<number, number>} */
    const lowestByColumn = new Map();
    this.scene.sketch((box, colour) => {
      const top = (box.y - bounds.y) * down;
      // A long scene has many nodes to a pixel. One is enough, but an error always shows.
      if (top < (lowestByColumn.get(box.x) ?? -1) && colour !== "error") return;
      lowestByColumn.set(box.x, top + 1);
      context.fillStyle = styled(colour);
      context.fillRect((box.x - bounds.x) * across, top, Math.max(2, box.w * across), Math.max(1, box.h * down * 0.8));
    });
  }
}
