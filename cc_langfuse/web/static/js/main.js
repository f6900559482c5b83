// The page that the watcher serves: picks the screen for the address.

import { connection, signIn } from "./api.js";
import { dashboardScreen } from "./dashboard/screen.js";
import { deliveryBadge } from "./delivery.js";
import { emptyState, fill, h, icon } from "./dom.js";
import { projectScreen } from "./files/project.js";
import { t } from "./i18n/index.js";
import { onKeys } from "./keys.js";
import { currentRoute } from "./route.js";
import { liveSource } from "./session/live-source.js";
import { SessionScreen } from "./session/screen.js";
import { sessionsScreen } from "./sessions/screen.js";
import { mountShell } from "./shell.js";

const links = {
  sessions: h("a", { href: "#/" }, icon("list"), t("Sessions")),
  dashboard: h("a", { href: "#/dashboard" }, icon("chart"), t("Dashboard")),
};
const offline = h("span", { class: "chip warning", role: "status", hidden: true }, t("Reconnecting…"));
const status = h("span", "status", offline);
const main = mountShell(h("nav", {}, links.sessions, links.dashboard, status));

/** @type {{ key: string, screen: import("./types.js").Screen, life: AbortController } | undefined} */
let shown;

function showRoute() {
  const { path, query } = currentRoute();
  const [name, id = ""] = path;
  const key = name === "session" ? `session ${id}` : `${name} ${id} ${query}`;
  if (shown?.key === key && shown.screen.navigate) return shown.screen.navigate();
  shown?.life.abort();
  offline.hidden = true;
  const life = new AbortController();
  const screens = new Map([
    ["session", () => /** @type {import("./types.js").Screen} */ (new SessionScreen(id, liveSource(id), life.signal))],
    ["project", () => projectScreen(id, life.signal)],
    ["dashboard", () => dashboardScreen(life.signal)],
  ]);
  shown = { key, life, screen: screens.get(name)?.() ?? sessionsScreen(life.signal) };
  links.sessions.ariaCurrent = name === "dashboard" ? null : "page";
  links.dashboard.ariaCurrent = name === "dashboard" ? "page" : null;
  fill(main, shown.screen.element);
}

const signedIn = new AbortController();
connection.addEventListener("up", () => (offline.hidden = true));
connection.addEventListener("down", () => (offline.hidden = false));
connection.addEventListener("refused", () => {
  signedIn.abort();
  shown?.life.abort();
  fill(
    main,
    emptyState(
      t("This page needs its link"),
      t("Open the link that the watcher printed, or run:"),
      h("code", {}, "cc-langfuse open"),
    ),
  );
});

await signIn();
addEventListener("hashchange", showRoute, { signal: signedIn.signal });
onKeys({ s: () => links.sessions.click(), d: () => links.dashboard.click() });
showRoute();
status.append(deliveryBadge(signedIn.signal));
