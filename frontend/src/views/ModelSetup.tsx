import { useState } from "preact/hooks";
import { Select, Suggest } from "../control/Pickers";
import { get, send } from "../data/api";
import { useLoad } from "../data/load";

type Ways = { hosted: Record<string, string>; usual_server: string; local: string };
export type LoggedIn = { model: string; notes: string[] };

const SERVER = "server";
const LOCAL = "local";

export function ModelSetup({ onDone }: { onDone: (done: LoggedIn) => void }) {
  const { value: ways, error } = useLoad(() => get<Ways>("/setup"), null);
  return (
    <>
      <h1>Which model shall Perdure use?</h1>
      <p class="hint">It is tried with one request, and remembered if it answers.</p>
      {error && <p class="banner">{error}</p>}
      {ways && <Form ways={ways} onDone={onDone} />}
    </>
  );
}

function Form({ ways, onDone }: { ways: Ways; onDone: (done: LoggedIn) => void }) {
  const [way, setWay] = useState(Object.keys(ways.hosted)[0] ?? SERVER);
  const [address, setAddress] = useState(ways.usual_server);
  const [key, setKey] = useState("");
  const [model, setModel] = useState("");
  const [models, setModels] = useState<string[]>([]);
  const [problem, setProblem] = useState("");
  const [busy, setBusy] = useState(false);

  // A key that was typed for one provider must never be sent to another.
  const switchTo = (next: string) => {
    setWay(next);
    setKey("");
    setModel("");
    setModels([]);
    setProblem("");
  };
  const connect = async () => {
    const login = { ...(way === SERVER ? { base_url: address } : { provider: way }), key: key || null };
    if (way === SERVER && !model.trim()) {
      const found = await send<string[]>("/setup/models", login);
      if (found.length > 1) return setModels(found);
    }
    onDone(await send<LoggedIn>("/setup", { ...login, model: model.trim() || null }));
  };
  const submit = async (event: Event) => {
    event.preventDefault();
    if (busy) return;
    setBusy(true);
    setProblem("");
    await connect().catch((error: Error) => setProblem(error.message));
    setBusy(false);
  };

  const options = {
    ...ways.hosted,
    [SERVER]: "A server of your own",
    [LOCAL]: "A small model on this machine",
  };
  return (
    <form class="model-setup" onSubmit={submit}>
      <Select label="Provider" options={options} value={way} onChange={switchTo} />
      {way === SERVER && <Suggest label="Address" options={[]} value={address} onChange={setAddress} />}
      {way === LOCAL ? (
        <p class="hint">{ways.local}. The terminal that runs Perdure shows the download.</p>
      ) : (
        <>
          <label class="picker">
            <span>API key</span>
            <input
              class="field"
              type="password"
              autocomplete="off"
              required={way !== SERVER}
              placeholder={way === SERVER ? "If it needs one" : ""}
              value={key}
              onInput={(event) => setKey(event.currentTarget.value)}
            />
          </label>
          {models.length ? (
            <Select
              label="Model"
              options={{ "": "Choose one", ...Object.fromEntries(models.map((name) => [name, name])) }}
              value={model}
              onChange={setModel}
            />
          ) : (
            <Suggest
              label="Model"
              options={[]}
              placeholder={
                way === SERVER ? "Leave it empty to see what the server has" : "The provider's default"
              }
              value={model}
              onChange={setModel}
            />
          )}
        </>
      )}
      {problem && (
        <p class="banner" role="alert">
          {problem}
        </p>
      )}
      <div class="buttons">
        <button type="submit" class="button primary" aria-busy={busy}>
          {busy ? "Trying it…" : "Try it and go on"}
        </button>
      </div>
    </form>
  );
}
