import { ChevronRight } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";

type Props = { summary: ComponentChildren; children: ComponentChildren; open?: boolean; class?: string };

/** It follows `open` until a person toggles it. What is folded away is not rendered. */
export function Fold({ summary, children, open = false, class: kind = "" }: Props) {
  const [chosen, choose] = useState<boolean>();
  const shown = chosen ?? open;
  return (
    <div class={`fold ${kind} ${shown ? "open" : ""}`}>
      <button type="button" class="fold-head" aria-expanded={shown} onClick={() => choose(!shown)}>
        {summary}
        <ChevronRight class="chevron" />
      </button>
      {shown && <div class="fold-body">{children}</div>}
    </div>
  );
}
