import { createParser } from "eventsource-parser";
import { request, send, sessionPath } from "./api";
import { Store } from "./store";

export type TerminalScreen = { rows: [text: string, style: string][][]; cursor: [number, number] };
type Seen = { screen?: TerminalScreen; ended?: string };

/** One of the agent's terminals, for as long as this page holds it. */
export class Hold {
  readonly seen = new Store<Seen>({});
  private readonly stream = new AbortController();
  private name?: string;
  private waiting = "";
  private sending = Promise.resolve();

  constructor(
    session: string,
    readonly terminal: string,
  ) {
    this.read(sessionPath(session, "terminals", terminal, "hold")).then(
      () => this.end("the server has stopped"),
      (error) => this.end(error.message),
    );
  }

  /** One request at a time, so that keys arrive in order. */
  press(keys: string) {
    this.waiting += keys;
    this.sending = this.sending.then(async () => {
      const text = this.waiting;
      if (!text || !this.name || this.seen.value.ended) return;
      this.waiting = "";
      await send(`/holds/${this.name}/keys`, { text }).catch((error) => this.end(error.message));
    });
  }

  async handBack() {
    await this.sending;
    this.end("you handed it back");
  }

  private end(reason: string) {
    this.seen.set({ ended: reason, ...this.seen.value });
    this.stream.abort();
  }

  private async read(path: string) {
    const { body } = await request(path, { method: "POST", signal: this.stream.signal });
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    const parser = createParser({
      onEvent: ({ event, data }) => {
        if (event === "view") this.seen.set({ ...this.seen.value, screen: JSON.parse(data) });
        if (event === "end") this.end(data);
        if (event === "hold") {
          this.name = data;
          this.press("");
        }
      },
    });
    for (let part = await reader?.read(); part && !part.done; part = await reader?.read()) {
      parser.feed(part.value);
    }
  }
}
