import { ArrowDown } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Feed, Log } from "../data/feed";
import { Button, IconButton } from "./Buttons";
import { markWords, unmarkWords, type Visit } from "./marking";
import { attempt } from "./Toasts";

const NEAR = 600;

type Props = { feed: Feed; log: Log; at?: number; visit?: Visit; label: string; children: ComponentChildren };

/** Shows a feed's window: it sticks to the end, pages as it nears an edge, and keeps the reader's place. */
export function Scroller({ feed, log, at, visit, label, children }: Props) {
  const box = useRef<HTMLElement>(null);
  const place = useRef({ pinned: at === undefined, top: 0, fromEnd: 0, sought: at }).current;
  const [away, setAway] = useState(false);
  const first = log.entries[0]?.seq;

  const settle = () => {
    const element = box.current;
    if (!element) return;
    if (place.pinned) element.scrollTop = element.scrollHeight;
    place.top = element.scrollTop;
    place.fromEnd = element.scrollHeight - element.scrollTop;
    setAway(!place.pinned);

    if (place.sought !== undefined) return;
    if (element.scrollTop < NEAR) feed.loadEarlier().catch(() => {});
    else if (feed.log.value.detached && place.fromEnd - element.clientHeight < NEAR)
      feed.loadLater().catch(() => {});
  };

  const scrolled = ({ currentTarget: element }: { currentTarget: HTMLElement }) => {
    const atEnd = element.scrollHeight - element.scrollTop - element.clientHeight < 8;
    if (atEnd || element.scrollTop < place.top) place.pinned = atEnd && !feed.log.value.detached;
    settle();
  };

  const toEnd = () => {
    place.pinned = true;
    feed.jumpToEnd();
    settle();
  };

  useLayoutEffect(() => {
    const observer = new ResizeObserver(settle);
    for (const element of [box.current, box.current?.firstElementChild]) element && observer.observe(element);
    addEventListener("sent", toEnd);
    return () => {
      observer.disconnect();
      removeEventListener("sent", toEnd);
    };
  }, [feed]);

  useLayoutEffect(() => {
    if (box.current && !place.pinned) box.current.scrollTop = box.current.scrollHeight - place.fromEnd;
    settle();
  }, [first]);

  useEffect(() => void (place.pinned && feed.trim()), [log.entries.at(-1)]);

  useEffect(() => {
    if (at === undefined) return;
    let wanted = true;
    const show = () => {
      const element = box.current;
      if (!wanted || !element) return;
      if (element.querySelector("[data-sought] p[aria-busy]")) return void requestAnimationFrame(show);
      const sought = [...element.querySelectorAll("[data-sought]")];
      const rows = [...element.querySelectorAll<HTMLElement>("[data-seq]")];
      const row = sought[0] ?? rows.findLast((each) => Number(each.dataset.seq) <= at);
      if (!markWords(sought, visit?.words ?? [], element)) row?.scrollIntoView({ block: "center" });
      row?.animate({ backgroundColor: ["var(--accent-wash)", "transparent"] }, 2500);
      Object.assign(place, { pinned: false, sought: undefined });
      scrolled({ currentTarget: element });
    };
    Object.assign(place, { pinned: false, sought: at });
    attempt(() => feed.reveal(at)).then(() => requestAnimationFrame(show));
    return () => {
      wanted = false;
      place.sought = undefined;
      unmarkWords();
    };
  }, [at, visit]);

  return (
    <div class="scroller-frame">
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
      <section class="scroller" ref={box} onScroll={scrolled} aria-label={label} tabIndex={0}>
        <div class="column">
          {!!first && (
            <Button class="quiet more" onClick={() => attempt(() => feed.loadEarlier())}>
              Show earlier
            </Button>
          )}
          {children}
          {log.detached && (
            <Button class="quiet more" onClick={() => attempt(() => feed.loadLater())}>
              Show later
            </Button>
          )}
        </div>
      </section>
      {away && <IconButton icon={ArrowDown} label="Jump to the end" class="to-end" onClick={toEnd} />}
    </div>
  );
}
