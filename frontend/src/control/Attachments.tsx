import { ImagePlus, X } from "lucide-preact";
import { useEffect, useRef } from "preact/hooks";
import { useLoad } from "../data/load";
import { IconButton } from "../parts/Buttons";
import { IMAGE_TYPES } from "../parts/Content";
import { tell } from "../parts/Toasts";
import { holdImage, loadImage } from "./keeping";
import type { Attachment } from "./unsent";

const MAX_MIB = 20;

/** The bytes are copied at once, since the file may change or go. */
export async function attach(files: File[]): Promise<Attachment[]> {
  const attachments = [];
  for (const file of files) {
    const { name: label, type } = file;
    if (!IMAGE_TYPES.includes(type))
      tell(`${label} is not a PNG, JPEG, WebP or GIF image. Name other files by their path.`, true);
    else if (file.size > MAX_MIB * 2 ** 20) tell(`${label} is over the limit of ${MAX_MIB} MiB.`, true);
    else attachments.push({ name: await holdImage(await file.arrayBuffer()), label, type });
  }
  return attachments;
}

export function AttachButton({ onFiles }: { onFiles: (files: File[]) => void }) {
  const input = useRef<HTMLInputElement>(null);
  const chosen = ({ currentTarget }: { currentTarget: HTMLInputElement }) => {
    onFiles([...(currentTarget.files ?? [])]);
    currentTarget.value = "";
  };
  return (
    <>
      <input ref={input} type="file" accept={IMAGE_TYPES.join()} multiple hidden onChange={chosen} />
      <IconButton icon={ImagePlus} label="Attach images" onClick={() => input.current?.click()} />
    </>
  );
}

type Props = { session: string; image: Attachment; onRemove: () => void };

export function Thumbnail({ session, image: { name, label, type }, onRemove }: Props) {
  const { value: url, error } = useLoad(
    async () => URL.createObjectURL(new Blob([await loadImage(session, name)], { type })),
    name,
  );
  useEffect(() => () => URL.revokeObjectURL(url ?? ""), [url]);
  return (
    <span>
      <img src={url} alt={error ? `${label} could not be loaded` : label} />
      <IconButton icon={X} label={`Remove ${label}`} onClick={onRemove} />
    </span>
  );
}
