import type { ComponentChildren } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import { request } from "../data/api";
import { useLoad } from "../data/load";
import type { Blob as BlobRef, Image as ImageBlock } from "../data/types";
import { count } from "../text/format";
import { Button } from "./Buttons";
import { Dialog } from "./Dialog";
import { Sought } from "./marking";
import { attempt } from "./Toasts";

/** No SVG: opened in a tab of its own, it could run script in this origin. */
export const IMAGE_TYPES = ["image/png", "image/jpeg", "image/webp", "image/gif"];

export function Picture({ image }: { image: ImageBlock }) {
  const [enlarged, enlarge] = useState(false);
  const { value: url, error } = useLoad(async () => {
    const data = await (await request(`/blobs/${image.blob.digest}`)).arrayBuffer();
    const type = IMAGE_TYPES.includes(image.media_type) ? image.media_type : "image/png";
    return URL.createObjectURL(new Blob([data], { type }));
  }, image.blob.digest);
  useEffect(() => () => URL.revokeObjectURL(url ?? ""), [url]);
  if (!url) return <span class="hint">{error ?? "Loading an image…"}</span>;
  return (
    <>
      <button type="button" class="picture" onClick={() => enlarge(true)}>
        <img src={url} alt="Attachment" />
      </button>
      {enlarged && (
        <Dialog title="Image" wide onClose={() => enlarge(false)}>
          <img src={url} alt="Attachment, enlarged" />
        </Dialog>
      )}
    </>
  );
}

type WholeProps = { text: string; blob?: BlobRef; children: (text: string) => ComponentChildren };

/** Text of which the log has only a preview. It loads by itself when a search leads to it. */
export function Whole({ text, blob, children }: WholeProps) {
  const [whole, setWhole] = useState<string>();
  const load = async () => setWhole(await (await request(`/blobs/${blob?.digest}`)).text());
  const [visit, [failed, fail]] = [useContext(Sought), useState(false)];
  const loading = !!visit && !!blob && whole === undefined && !failed;
  useEffect(() => void (loading && attempt(load).then((done) => fail(!done))), [loading]);
  if (loading)
    return (
      <p class="hint padded" aria-busy="true">
        Loading…
      </p>
    );
  return (
    <>
      {children(whole ?? text)}
      {blob && whole === undefined && (
        <Button class="quiet" onClick={() => attempt(load)}>
          Show all {count(blob.size)} bytes
        </Button>
      )}
    </>
  );
}
