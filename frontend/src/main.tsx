import { render } from "preact";
import { useEffect, useErrorBoundary } from "preact/hooks";
import { isDrawer, useEscape } from "./control/keys";
import { locked } from "./data/api";
import { route } from "./data/route";
import { refreshSessions, sessions, watchSessions } from "./data/sessions";
import { useStore } from "./data/store";
import { Button } from "./parts/Buttons";
import { Toasts } from "./parts/Toasts";
import { NewSession } from "./views/NewSession";
import { Session } from "./views/Session";
import { Settings } from "./views/Settings";
import { drawer, Sidebar } from "./views/Sidebar";

function App() {
  const { id, view, at, cwd, settings } = useStore(route);
  const [error, recover] = useErrorBoundary((error) => reportError(error));
  useEffect(() => route.subscribe(recover), []);
  useEscape(() => {
    const covers = isDrawer(".sidebar.open");
    drawer.set(false);
    return covers;
  });
  if (useStore(locked)) return <Locked />;
  return (
    <>
      <Sidebar />
      {error ? (
        <main>
          <p class="banner trouble">This page could not be drawn: {String(error)}</p>
        </main>
      ) : settings ? (
        <Settings />
      ) : id ? (
        <Session key={id} id={id} view={view} at={at} />
      ) : (
        <NewSession key={cwd} cwd={cwd} />
      )}
      <Toasts />
    </>
  );
}

function Locked() {
  return (
    <main class="new-session">
      <div class="column">
        <h1>This page needs its token</h1>
        <p class="hint">
          Open the address that <code>perdure web</code> printed. It makes a new one each time it starts. What
          you typed is kept.
        </p>
        <div class="buttons">
          <Button onClick={refreshSessions}>Retry</Button>
        </div>
      </div>
    </main>
  );
}

function showTitle() {
  const all = (!locked.value && sessions.value) || [];
  const waiting = all.filter((session) => session.waiting).length;
  const title = all.find((session) => session.id === route.value.id)?.title;
  document.title = `${waiting ? `(${waiting}) ` : ""}${title ? `${title} · ` : ""}Perdure`;
}

addEventListener("keydown", (event) => {
  if (event.key !== "k" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  drawer.set(true);
  requestAnimationFrame(() => document.getElementById("search")?.focus());
});
sessions.subscribe(showTitle);
route.subscribe(showTitle);
locked.subscribe(showTitle);
watchSessions();
render(<App />, document.getElementById("app") as HTMLElement);
