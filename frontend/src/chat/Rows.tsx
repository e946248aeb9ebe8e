import { History } from "lucide-preact";
import { useState } from "preact/hooks";
import type { Feed } from "../data/feed";
import type { Item } from "../data/types";
import { Button } from "../parts/Buttons";
import { RowView } from "./RowView";

/** The rows of a conversation. What a rewind dropped is folded away, unless the row `at` is among it. */
export function Rows({ feed, rows, at = -1 }: { feed: Feed; rows: Item[]; at?: number }) {
  const [chosen, choose] = useState<Record<number, boolean>>({});
  const drawn = [];
  let rewind = { to: Number.POSITIVE_INFINITY, open: false };
  for (const row of rows.toReversed()) {
    const to = row.kind === "notice" ? row.rewound_to : undefined;
    if (row.seq >= rewind.to) {
      if (rewind.open) drawn.push(<RowView key={row.seq} feed={feed} item={row} dropped />);
    } else if (to === undefined) drawn.push(<RowView key={row.seq} feed={feed} item={row} />);
    else {
      const open = chosen[row.seq] ?? (to <= at && at < row.seq);
      rewind = { to, open };
      drawn.push(
        <div key={row.seq} class="row note rewound" data-seq={row.seq}>
          <History />
          Rewound to here.
          <Button class="quiet" onClick={() => choose({ ...chosen, [row.seq]: !open })}>
            {open ? "Hide" : "Show"} what was dropped
          </Button>
        </div>,
      );
    }
  }
  return <>{drawn.reverse()}</>;
}
