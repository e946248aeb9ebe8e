import {
  CircleAlert,
  CircleStop,
  Info,
  type LucideIcon,
  MessageCircleQuestion,
  SquareSlash,
} from "lucide-preact";
import type { ComponentChildren } from "preact";
import { memo } from "preact/compat";
import type { Feed } from "../data/feed";
import type { Item } from "../data/types";
import { Sought, type Visit } from "../parts/marking";
import { Discarded } from "./Discarded";
import { AssistantMessage, UserMessage } from "./Messages";
import { ToolCard } from "./ToolCard";

/** An open question is drawn from the status, and requests are in the trajectory. */
export function isRow(item: Item) {
  if (item.kind === "notice") return !!item.text && !item.minor;
  if (item.kind === "turn") return !!item.text;
  if (item.kind === "slash") return !!item.typed;
  return item.kind === "asked" ? !!item.ended : item.kind !== "request";
}

type Props = { feed: Feed; item: Item; dropped?: boolean; visit?: Visit };

export const RowView = memo(({ feed, item, dropped, visit }: Props) => (
  <div class={dropped ? "row dropped" : "row"} data-seq={item.seq} data-sought={visit && ""}>
    <Sought.Provider value={visit}>{draw(feed, item)}</Sought.Provider>
  </div>
));

function linked(text = "", link?: string) {
  const at = link && /^https?:\/\//.test(link) ? text.indexOf(link) : -1;
  if (!link || at < 0) return text;
  return (
    <>
      {text.slice(0, at)}
      <a href={link} target="_blank" rel="noreferrer">
        {link}
      </a>
      {text.slice(at + link.length)}
    </>
  );
}

function draw(feed: Feed, item: Item) {
  const note = (Icon: LucideIcon, body: ComponentChildren, below?: string) => (
    <div class={item.tone === "error" ? "note failed" : "note"}>
      <Icon />
      <span class="plain">
        {body}
        {below && `\n${below}`}
      </span>
    </div>
  );
  switch (item.kind) {
    case "said":
      return <UserMessage item={item} />;
    case "reply":
      return <AssistantMessage item={item} />;
    case "call":
      return <ToolCard feed={feed} call={item} />;
    case "discarded":
      return <Discarded id={feed.id} item={item} />;
    case "asked":
      return note(
        MessageCircleQuestion,
        <>
          {item.title} <b>{item.answer}</b>
        </>,
      );
    case "slash":
      return note(SquareSlash, <b>{item.typed}</b>, item.result);
    case "notice":
      return note(item.tone ? CircleAlert : Info, linked(item.text, item.link), item.detail);
    case "turn":
      return note(item.tone === "error" ? CircleAlert : CircleStop, item.text);
    default:
      return null;
  }
}
