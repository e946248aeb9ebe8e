import { ChevronRight } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useContext, useState } from "preact/hooks";
import { Sought, type Visit } from "./marking";

type Props = { summary: ComponentChildren; children: ComponentChildren; open?: boolean; class?: string };

/** It follows `open` until a person toggles it, or a search leads into it. What is folded away is not rendered. */
export function Fold({ summary, children, open = false, class: kind = "" }: Props) {
  const visit = useContext(Sought);
  const [chosen, choose] = useState<{ shown: boolean; visit?: Visit }>();
  const shown = visit && visit !== chosen?.visit ? true : (chosen?.shown ?? open);
  return (
    <div class={`fold ${kind} ${shown ? "open" : ""}`}>
      <button
        type="button"
        class="fold-head"
        aria-expanded={shown}
        onClick={() => choose({ shown: !shown, visit })}
      >
        {summary}
        <ChevronRight class="chevron" />
      </button>
      {shown && <div class="fold-body">{children}</div>}
    </div>
  );
}
