import { useEffect, useRef, useState } from "preact/hooks";
import { Hold, type TerminalScreen } from "../data/hold";
import { useStore } from "../data/store";
import type { Status } from "../data/types";
import { Button } from "../parts/Buttons";
import { sequenceOf } from "../text/keys";

const COLORS: Record<string, string> = {
  black: "#4a4f55",
  red: "#f08a85",
  green: "#74c98c",
  brown: "#e6b054",
  blue: "#84b1f5",
  magenta: "#c4a0f0",
  cyan: "#56c2b2",
  white: "#e3e5e7",
};

export function TerminalsView({ status }: { status: Status }) {
  const [hold, setHold] = useState<Hold>();
  useEffect(() => () => void hold?.handBack(), [hold]);
  const terminals = status.plugins.terminals?.terminals ?? [];
  return (
    <div class="terminals">
      {terminals.map(({ id, command, held }) => (
        <div class="toolbar" key={id}>
          <b>{id}</b>
          <code class="gist">{command}</code>
          <span class="hint push">{held ? "The agent cannot use it" : "The agent has it"}</span>
          <Button onClick={() => setHold(new Hold(status.id, id))}>Take {id}</Button>
        </div>
      ))}
      {hold ? <Held hold={hold} /> : !terminals.length && <p class="empty">No terminal is open.</p>}
    </div>
  );
}

function Held({ hold }: { hold: Hold }) {
  const { screen, ended } = useStore(hold.seen);
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => input.current?.focus(), [hold]);
  const take = (event: Event, keys?: string) => {
    if (keys === undefined) return;
    event.preventDefault();
    hold.press(keys);
  };
  const takeText = (event: Event) => {
    if (!input.current || (event as InputEvent).isComposing) return;
    hold.press(input.current.value);
    input.current.value = "";
  };
  const state = screen ? "is yours. The agent does not see what you type." : "is on its way…";
  return (
    <>
      <div class="toolbar">
        <span role="status">
          {ended ? `You no longer hold ${hold.terminal}: ${ended}.` : `${hold.terminal} ${state}`}
        </span>
        {!ended && (
          <Button class="primary push" onClick={() => hold.handBack()}>
            Hand back
          </Button>
        )}
      </div>
      <label class="tty">
        <input
          ref={input}
          aria-label="Keys for the terminal"
          autocomplete="off"
          autocapitalize="off"
          spellcheck={false}
          disabled={!!ended}
          onKeyDown={(event) => take(event, sequenceOf(event))}
          onPaste={(event) => take(event, event.clipboardData?.getData("text").replace(/\r?\n/g, "\r"))}
          onInput={takeText}
          onCompositionEnd={takeText}
        />
        {screen && <Rows screen={screen} />}
      </label>
    </>
  );
}

function Rows({ screen: { rows, cursor } }: { screen: TerminalScreen }) {
  const mark = useRef<HTMLElement>(null);
  useEffect(() => void mark.current?.scrollIntoView({ block: "nearest", inline: "nearest" }), cursor);
  return (
    <pre>
      {rows.map((spans) => [...spans.map(([text, words]) => span(text, words.split(" "))), "\n"])}
      <i ref={mark} style={{ top: `${cursor[0]}lh`, left: `${cursor[1]}ch` }} />
    </pre>
  );
}

function span(text: string, words: string[]) {
  const colorOf = (place: string) => {
    const name = words.find((word) => word.startsWith(place))?.replace(/^..:(bright)?/, "") ?? "";
    return COLORS[name] ?? (/^[0-9a-f]{6}$/.test(name) ? `#${name}` : undefined);
  };
  const [ink, paper] = [colorOf("fg:") ?? "var(--tty-ink)", colorOf("bg:") ?? "var(--tty-paper)"];
  const style = {
    color: words.includes("reverse") ? paper : ink,
    background: words.includes("reverse") ? ink : paper,
    fontWeight: words.includes("bold") ? 600 : undefined,
    fontStyle: words.includes("italic") ? "italic" : undefined,
    textDecoration: words.includes("underline") ? "underline" : undefined,
  };
  return <span style={style}>{text}</span>;
}
