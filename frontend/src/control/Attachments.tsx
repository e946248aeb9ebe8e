import { ImagePlus, X } from "lucide-preact";
import { useRef } from "preact/hooks";
import { IconButton } from "../parts/Buttons";
import { IMAGE_TYPES } from "../parts/Content";
import { tell } from "../parts/Toasts";

export type Attachment = { file: File; url: string };

export function attach(files: Iterable<File>): Attachment[] {
  return [...files].flatMap((file) => {
    if (IMAGE_TYPES.includes(file.type)) return [{ file, url: URL.createObjectURL(file) }];
    tell(`${file.name} is not a PNG, JPEG, WebP or GIF image. Name other files by their path.`, true);
    return [];
  });
}

export function base64({ file }: Attachment): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",")[1] ?? "");
    reader.onerror = () => reject(new Error(`${file.name} could not be read.`));
    reader.readAsDataURL(file);
  });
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

export function Thumbnails({
  images,
  onRemove,
}: {
  images: Attachment[];
  onRemove: (image: Attachment) => void;
}) {
  return (
    <div class="thumbnails">
      {images.map((image) => (
        <span key={image.url}>
          <img src={image.url} alt={image.file.name} />
          <IconButton icon={X} label={`Remove ${image.file.name}`} onClick={() => onRemove(image)} />
        </span>
      ))}
    </div>
  );
}
