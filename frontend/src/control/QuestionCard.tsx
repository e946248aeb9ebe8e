import { useEffect, useState } from "preact/hooks";
import { send, sessionPath } from "../data/api";
import { Store, useStore } from "../data/store";
import type { Answer, Field, Question, Status } from "../data/types";
import { Button } from "../parts/Buttons";
import { Markdown } from "../parts/Markdown";
import { attempt } from "../parts/Toasts";
import { unmasked } from "../text/format";
import { draftsOf, useDraft, without } from "./drafts";
import { type Reply, wordsOf } from "./unsent";

const KINDS: Record<string, string> = { approval: "Approval needed", plan: "Plan for review" };
const CHOICE_LABELS: Record<string, string> = {
  once: "Allow once",
  session: "Allow for this session",
  project: "Always in this project",
  approve: "Approve",
  reject: "Reject",
};
const BLANK: Reply = { picked: [], own: "" };
/** In place of a field's id, for a question that has no fields. */
const NOTE = "";
const ASKS_FOR_SECRET =
  /pass(word|phrase|code)|(secret|token)\b|credential|\b(api|access|private|ssh).?key|_key\b/i;

/** What was written for a question that someone else answered, or that was withdrawn, goes to the box. */
export function useOrphanedAnswers({ id, questions }: Status) {
  const open = questions.map((question) => question.id);
  useEffect(() => {
    const drafts = draftsOf(id);
    const isOver = (key: string) => key.startsWith(`${id} `) && !open.includes(key.slice(id.length + 1));
    unstored.set(Object.keys(unstored.value).filter(isOver).reduce(without, unstored.value));
    for (const [question, replies] of Object.entries(drafts.unsent.value.answers ?? {})) {
      if (open.includes(question)) continue;
      const text = answered.has(`${id} ${question}`) ? "" : wordsOf(replies);
      if (text) drafts.prepend({ text, images: [] });
      drafts.change(({ answers }) => ({ answers: without(answers, question) }));
    }
  }, [id, open.join()]);
}

/** The questions that this page has answered, or is answering. */
const answered = new Set<string>();
/** Replies that only this page's memory has: secrets, and those that were sent. */
const unstored = new Store<Record<string, Record<string, Reply>>>({});

export function QuestionCard({ id, question }: { id: string; question: Question }) {
  const [answers, revise] = useDraft(id, "answers");
  const key = `${id} ${question.id}`;
  const held = useStore(unstored)[key];
  const hold = (more: Record<string, Reply>) =>
    unstored.set({ ...unstored.value, [key]: { ...held, ...more } });
  const replies = new Map(Object.entries({ ...answers?.[question.id], ...held }));
  const text = replies.get(NOTE)?.own ?? "";
  // What may be a password or a key is never stored.
  const reply = (field: string, asked: string, given: Reply) =>
    sent || ASKS_FOR_SECRET.test(asked)
      ? hold({ [field]: given })
      : revise((old) => ({ ...old, [question.id]: { ...old?.[question.id], [field]: given } }));
  const [sent, setSent] = useState(false);
  const fields = Array.isArray(question.form?.questions) ? question.form.questions : [];
  const values = fields.map((field) => [field.id, valueFor(field, replies.get(field.id) ?? BLANK)] as const);
  const complete = fields.length ? values.every(([, value]) => value.length) : !!text.trim();
  const answer = async (given: Answer) => {
    answered.add(key);
    const body = { id: question.id, text: text.trim() || undefined, ...given };
    const arrived = await attempt(() => send(sessionPath(id, "answer"), body));
    if (arrived) {
      hold(Object.fromEntries(replies));
      revise((old) => without(old, question.id));
    } else answered.delete(key);
    setSent(arrived);
  };
  return (
    <section class="question" aria-label={KINDS[question.kind] ?? "Question"} aria-live="polite">
      <span class="eyebrow">{KINDS[question.kind] ?? "Question"}</span>
      {question.kind !== "plan" && <h3>{unmasked(question.title)}</h3>}
      {question.detail &&
        (question.kind === "plan" ? (
          <Markdown text={question.detail} />
        ) : (
          <pre class="detail">{unmasked(question.detail)}</pre>
        ))}
      {fields.map((field) => (
        <FieldView
          key={field.id}
          field={field}
          titled={field.question !== question.title}
          reply={replies.get(field.id) ?? BLANK}
          onReply={(given) => reply(field.id, `${field.header ?? ""} ${field.question}`, given)}
        />
      ))}
      {!fields.length && (
        <input
          class="field"
          aria-label="Your reply"
          placeholder={question.choices ? "Add a note for the agent (optional)" : "Your answer"}
          value={text}
          onInput={(event) =>
            reply(NOTE, question.choices ? "" : question.title, {
              picked: [],
              own: event.currentTarget.value,
            })
          }
        />
      )}
      <div class="buttons">
        {question.choices?.map((choice, index) => (
          <Button
            key={choice}
            class={index ? "" : "primary"}
            disabled={sent}
            onClick={() => answer({ choice })}
          >
            {CHOICE_LABELS[choice] ?? choice}
          </Button>
        )) ?? (
          <Button
            class="primary"
            disabled={sent || !complete}
            onClick={() => answer(fields.length ? { values: Object.fromEntries(values) } : {})}
          >
            Answer
          </Button>
        )}
      </div>
    </section>
  );
}

function valueFor(field: Field, { picked, own }: Reply): string | string[] {
  const all = [...picked, own.trim()].filter(Boolean);
  return field.multi_select ? all : (all[0] ?? "");
}

type FieldProps = { field: Field; titled: boolean; reply: Reply; onReply: (reply: Reply) => void };

function FieldView({ field, titled, reply, onReply }: FieldProps) {
  const kept = field.multi_select ? reply : BLANK;
  const toggle = (label: string, on: boolean) =>
    onReply({
      ...kept,
      picked: on ? [...kept.picked, label] : kept.picked.filter((other) => other !== label),
    });
  return (
    <fieldset aria-label={field.question}>
      {titled && <legend>{field.header ? `${field.header}: ${field.question}` : field.question}</legend>}
      {field.options?.map(({ label, description }) => (
        <label key={label} class="option">
          <input
            type={field.multi_select ? "checkbox" : "radio"}
            name={field.id}
            checked={reply.picked.includes(label)}
            onChange={(event) => toggle(label, event.currentTarget.checked)}
          />
          <span>
            {label} <span class="hint">{description}</span>
          </span>
        </label>
      ))}
      <input
        class="field"
        aria-label="Your own answer"
        placeholder={field.options ? "Or your own answer" : "Your answer"}
        value={reply.own}
        onInput={(event) => onReply({ ...kept, own: event.currentTarget.value })}
      />
    </fieldset>
  );
}
