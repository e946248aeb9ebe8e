import { History } from "lucide-preact";
import { useState } from "preact/hooks";
import type { Feed } from "../data/feed";
import type { Item } from "../data/types";
import { Button } from "../parts/Buttons";
import type { Visit } from "../parts/marking";
import { RowView } from "./RowView";

type Props = { feed: Feed; rows: Item[]; at?: number; visit: Visit; sought: number[] };

/** The rows of a conversation. What a rewind dropped is folded away, unless the row `at` is among it. */
export function Rows({ feed, rows, at = -1, visit, sought }: Props) {
  const [chosen, choose] = useState<Record<number, { open: boolean; visit: Visit }>>({});
  const view = (row: Item, dropped?: boolean) => (
    <RowView
      key={row.seq}
      feed={feed}
      item={row}
      dropped={dropped}
      visit={sought.includes(row.seq) ? visit : undefined}
    />
  );
  const drawn = [];
  let rewind = { to: Number.POSITIVE_INFINITY, open: false };
  for (const row of rows.toReversed()) {
    const to = row.kind === "notice" ? row.rewound_to : undefined;
    if (row.seq >= rewind.to) {
      if (rewind.open) drawn.push(view(row, true));
    } else if (to === undefined) drawn.push(view(row));
    else {
      const choice = chosen[row.seq];
      const open = (to <= at && at < row.seq && choice?.visit !== visit) || !!choice?.open;
      rewind = { to, open };
      drawn.push(
        <div key={row.seq} class="row note rewound" data-seq={row.seq}>
          <History />
          Rewound to here.
          <Button class="quiet" onClick={() => choose({ ...chosen, [row.seq]: { open: !open, visit } })}>
            {open ? "Hide" : "Show"} what was dropped
          </Button>
        </div>,
      );
    }
  }
  return <>{drawn.reverse()}</>;
}
