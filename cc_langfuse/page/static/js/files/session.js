// The files-and-commands graph as a view of one session.

import { FilesGraph } from "./graph.js";

export class SessionFiles {
  /** @param {import("../types.js").SessionContext} session */
  constructor(session) {
    this.session = session;
    this.graph = new FilesGraph((id) => session.select(id), session.signal);
    this.element = this.graph.element;
  }

  /** @param {AbortSignal} signal */
  enter(signal) {
    this.graph.takeKeys(signal);
  }

  update() {
    const { model, playhead } = this.session;
    const selected = this.session.selection();
    this.graph.show({ fileNodes: model.fileNodes, links: model.links, steps: model.steps, at: playhead.at, selected });
    if (!selected && (model.active || !playhead.live)) this.graph.keepUp();
  }

  showSelection() {
    this.graph.showSelection();
  }

  follow() {
    this.graph.keepUp(true);
  }
}
