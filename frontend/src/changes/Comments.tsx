import { MessageSquarePlus, X } from "lucide-preact";
import { useRef } from "preact/hooks";
import { useDraft } from "../control/drafts";
import type { Comment } from "../control/unsent";
import { send, sessionPath } from "../data/api";
import { Button, IconButton } from "../parts/Buttons";
import { Fold } from "../parts/Fold";
import { attempt, tell } from "../parts/Toasts";
import { plural } from "../text/format";
import type { Line } from "../text/patch";

export type Comments = ReturnType<typeof useComments>;

const isSame = (one: Comment, other: Comment) => one.place === other.place && one.quote === other.quote;

/** They are kept as a draft until they are sent, also when their lines have left the list. */
export function useComments(id: string) {
  const [all = [], revise] = useDraft(id, "comments");
  const change = (next: (all: Comment[]) => Comment[]) => revise((old = []) => next(old));
  return {
    all,
    add: (comment: Comment) => change((old) => [...old, comment]),
    write: (comment: Comment) => change((old) => old.map((each) => (isSame(each, comment) ? comment : each))),
    /** One that has been changed since stays. */
    remove: (gone: Comment[]) => change((old) => old.filter((each) => !gone.includes(each))),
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
  const [tried, setTried] = useDraft(id, "commentsTried");
  if (!written.length) return null;
  const submit = () =>
    attempt(async () => {
      // The same id for the same text, so that sending again after a lost answer does not say it twice.
      const draft = tried?.text === text ? tried : { id: `m-${crypto.randomUUID()}`, text };
      setTried(() => draft);
      await send(sessionPath(id, "followup"), draft);
      comments.remove(written);
      setTried(() => undefined);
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
