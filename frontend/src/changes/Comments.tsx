import { MessageSquarePlus, X } from "lucide-preact";
import { useRef, useState } from "preact/hooks";
import { loadDraft, saveDraft } from "../control/drafts";
import { send, sessionPath } from "../data/api";
import { Button, IconButton } from "../parts/Buttons";
import { Fold } from "../parts/Fold";
import { attempt, tell } from "../parts/Toasts";
import { plural } from "../text/format";
import type { Line } from "../text/patch";

type Comment = { place: string; quote: string; text: string };
export type Comments = ReturnType<typeof useComments>;

const isSame = (one: Comment, other: Comment) => one.place === other.place && one.quote === other.quote;

/** They are kept as a draft until they are sent, also when their lines have left the list. */
export function useComments(id: string) {
  const key = `comments ${id}`;
  const [all, setAll] = useState<Comment[]>(() => JSON.parse(loadDraft(key) || "[]"));
  const change = (revise: (all: Comment[]) => Comment[]) =>
    setAll((old) => {
      const revised = revise(old);
      saveDraft(key, revised.length ? JSON.stringify(revised) : "");
      return revised;
    });
  return {
    all,
    add: (comment: Comment) => change((old) => [...old, comment]),
    write: (comment: Comment) => change((old) => old.map((each) => (isSame(each, comment) ? comment : each))),
    remove: (gone: Comment[]) =>
      change((old) => old.filter((each) => !gone.some((one) => isSame(one, each)))),
  };
}

export function LineComment({ path, line, comments }: { path: string; line: Line; comments: Comments }) {
  const place = line.new === undefined ? `${path}:${line.old} (removed)` : `${path}:${line.new}`;
  const empty = { place, quote: line.text, text: "" };
  const comment = comments.all.find((each) => isSame(each, empty));
  if (comment) return <Editor comment={comment} comments={comments} />;
  return (
    <IconButton icon={MessageSquarePlus} label={`Comment on ${place}`} onClick={() => comments.add(empty)} />
  );
}

function Editor({ comment, comments }: { comment: Comment; comments: Comments }) {
  const focused = useRef(!!comment.text);
  const focus = (field: HTMLTextAreaElement | null) => {
    if (field && !focused.current) field.focus();
    focused.current = true;
  };
  return (
    <div class="comment">
      <textarea
        class="field"
        ref={focus}
        rows={2}
        aria-label={`Your comment on ${comment.place}`}
        value={comment.text}
        onInput={(event) => comments.write({ ...comment, text: event.currentTarget.value })}
      />
      <IconButton icon={X} label="Remove the comment" onClick={() => comments.remove([comment])} />
    </div>
  );
}

export function CommentsBar({ id, comments }: { id: string; comments: Comments }) {
  const written = comments.all.filter((comment) => comment.text.trim());
  const parts = written.map(({ place, quote, text }) => `${place}\n> ${quote}\n\n${text.trim()}`);
  const text = ["Comments on your changes:", ...parts].join("\n\n");
  // The same id for the same text, so that sending again after a lost answer does not say it twice.
  const draft = useRef({ id: "", text: "" });
  if (draft.current.text !== text) draft.current = { id: `m-${crypto.randomUUID()}`, text };
  if (!written.length) return null;
  const submit = () =>
    attempt(async () => {
      await send(sessionPath(id, "followup"), draft.current);
      comments.remove(written);
      tell("Sent to the agent.");
    });
  return (
    <div class="comments-bar">
      <Fold summary={<span>{plural(written.length, "comment")}, not sent yet</span>}>
        {written.map((comment) => (
          <div key={comment.place + comment.quote}>
            <span class="hint">{comment.place}</span>
            <Editor comment={comment} comments={comments} />
          </div>
        ))}
      </Fold>
      <Button class="primary" onClick={submit}>
        Send {plural(written.length, "comment")}
      </Button>
    </div>
  );
}
