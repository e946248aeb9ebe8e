import { PanelRight } from "lucide-preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { AttemptsBanner, AttemptsView } from "../attempts/AttemptsView";
import { reportOf } from "../attempts/report";
import { Chat } from "../chat/Chat";
import { Controls } from "../control/Controls";
import { draftsOf, useDraftsLoaded } from "../control/drafts";
import { ForkDialog, ForkMark } from "../control/Fork";
import { isDrawer, useEscape } from "../control/keys";
import { RewindDialog } from "../control/Rewind";
import { get, sessionPath } from "../data/api";
import { Feed } from "../data/feed";
import { useLoad } from "../data/load";
import { linkTo, type View } from "../data/route";
import { refreshSessions, sessions, stateOfStatus } from "../data/sessions";
import { useStore } from "../data/store";
import { IconButton } from "../parts/Buttons";
import { STATE_NAMES, StateMark } from "../parts/StateMark";
import { ChangesView } from "./ChangesView";
import { type About, Details } from "./Details";
import { RequestView } from "./RequestView";
import { MenuButton } from "./Sidebar";
import { TerminalsView } from "./TerminalsView";
import { Trajectory } from "./Trajectory";

const VIEWS: [View, string][] = [
  ["chat", "Chat"],
  ["attempts", "Attempts"],
  ["changes", "Changes"],
  ["terminals", "Terminals"],
  ["trajectory", "Trajectory"],
];

export function Session({ id, view, at }: { id: string; view: View; at?: number }) {
  const feed = useMemo(() => new Feed(id), [id]);
  useEffect(() => feed.start(), [feed]);
  const log = useStore(feed.log);
  const status = useDraftsLoaded(id) ? log.status : undefined;
  useEffect(() => void (log.missing && draftsOf(id).forget()), [log.missing]);
  const all = useStore(sessions);
  const parent = all?.find((session) => session.id === id)?.header.parent_session;
  const parentListed = !parent || all?.some((session) => session.id === parent);
  const about = useLoad(() => get<About>(sessionPath(id)), parentListed).value;
  const [detailed, setDetailed] = useState(() => matchMedia("(min-width: 1200px)").matches);
  // The attempts need the width.
  useEffect(() => void (view === "attempts" && setDetailed(false)), [view]);
  useEscape(() => {
    const covers = isDrawer(".details") && !isDrawer(".sidebar.open");
    if (covers) setDetailed(false);
    return covers;
  });
  const state = status && stateOfStatus(status);
  const absent = { terminals: !status?.plugins.terminals, attempts: !(status && reportOf(status)) };
  const views = VIEWS.filter(([each]) => each === view || !absent[each as keyof typeof absent]);
  useEffect(() => void (state && refreshSessions()), [state, status?.title]);
  return (
    <>
      <main>
        <header class="top">
          <MenuButton />
          <h1 class="gist">{status?.title || id}</h1>
          <ForkMark header={about?.header} />
          {state && (
            <span class="state" role="status">
              <StateMark state={state} />
              {STATE_NAMES[state]}
            </span>
          )}
          <nav class="tabs" aria-label="Views">
            {views.map(([each, name]) => (
              <a key={each} href={linkTo(id, each)} aria-current={each === view ? "page" : undefined}>
                {name}
              </a>
            ))}
          </nav>
          <IconButton icon={PanelRight} label="Details" onClick={() => setDetailed(!detailed)} />
        </header>
        {log.trouble && (
          <p class="banner trouble" role="status">
            {log.trouble}
          </p>
        )}
        {status && !log.missing && (
          <>
            {view === "attempts" ? <AttemptsView status={status} /> : <AttemptsBanner status={status} />}
            {view === "chat" && <Chat feed={feed} log={log} status={status} at={at} />}
            {view === "chat" && <Controls status={status} />}
            {view === "changes" && <ChangesView status={status} />}
            {view === "terminals" && <TerminalsView key={id} status={status} />}
            {view === "trajectory" && <Trajectory feed={feed} log={log} uiUrl={about?.ui_url} />}
          </>
        )}
        <RequestView id={id} />
        {status && <ForkDialog status={status} />}
        {status && <RewindDialog status={status} />}
      </main>
      {status && detailed && <Details status={status} about={about} onClose={() => setDetailed(false)} />}
    </>
  );
}
