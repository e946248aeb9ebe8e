import { useEffect, useState } from "preact/hooks";

export type Loaded<T> = { value?: T; error?: string };

/** Loads again when `key` changes, and keeps the old value in view meanwhile. */
export function useLoad<T>(load: () => Promise<T>, key: unknown, delay = 0): Loaded<T> {
  const [loaded, setLoaded] = useState<Loaded<T>>({});
  useEffect(() => {
    let wanted = true;
    const settle = (result: Loaded<T>) => wanted && setLoaded(result);
    const start = () =>
      load().then(
        (value) => settle({ value }),
        (error: Error) => settle({ error: error.message }),
      );
    const timer = setTimeout(start, delay);
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [key]);
  return loaded;
}
