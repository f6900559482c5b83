// The files-and-commands graph across the sessions of a project.

import { get } from "../api.js";
import { emptyState, fill, h, icon } from "../dom.js";
import { counted, t } from "../i18n/index.js";
import { onKeys } from "../keys.js";
import { rangePicker } from "../range.js";
import { amendRoute, currentRoute, href } from "../route.js";
import { FilesGraph } from "./graph.js";

/** @import { Link, FileNode } from "../types.js" */

/**
 * @param {AbortSignal} signal
 * @param {string} project
 * @returns {import("../types.js").Screen}
 */
export function createScreen(signal, project) {
  const days = currentRoute().query.get("days") ?? "0";
  const scope = h("span", "muted");
  const open = h("a", { class: "button", hidden: true }, icon("flow"), t("Open the session"));
  const body = h("div", "view", emptyState(t("Loading…")));

  /** @param {{ file_nodes: FileNode[], links: Link[], sessions: number, of_sessions: number }} found */
  function show({ file_nodes, links, sessions, of_sessions }) {
    const byId = new Map(file_nodes.map((fileNode) => [fileNode.id, fileNode]));
    /** @param {string} selected */
    function select(selected) {
      const session = byId.get(selected)?.opens;
      amendRoute({ node: selected });
      Object.assign(open, { hidden: !session, href: href(["session", session ?? "", "files"]) });
      graph.show({ fileNodes: byId, links, steps: new Map(), at: Infinity, selected });
    }
    const graph = new FilesGraph(select, signal);
    scope.textContent =
      sessions < of_sessions
        ? t("the latest {n} of {all} sessions", { n: sessions, all: of_sessions })
        : counted(sessions, "{n} session", "{n} sessions");
    fill(body, graph.element);
    graph.takeKeys(signal);
    onKeys({ Escape: () => select(""), Enter: () => open.hidden || open.click() }, signal);
    select(currentRoute().query.get("node") ?? "");
  }

  document.title = `${project} · cc-langfuse`;
  get("project", { project, days }, signal).then(show, (error) =>
    fill(body, emptyState(t("Could not load this"), error.message)),
  );
  const header = h(
    "header",
    {},
    h(
      "div",
      "title",
      h("span", "muted", icon("folder"), project),
      h("span", "faint", "/"),
      h("h1", {}, t("Hot files and failing commands")),
      scope,
    ),
    open,
    rangePicker(days, (other) => href(["project", project], { days: other })),
    h("a", { class: "button", href: href([""], { project }) }, icon("list"), t("Sessions")),
  );
  return { element: h("div", "session", header, h("div", "work", body)) };
}
