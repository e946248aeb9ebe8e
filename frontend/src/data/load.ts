import { useEffect, useRef, useState } from "preact/hooks";

export type Loaded<T> = { value?: T; error?: string };

/**
 * Loads again when `key` changes, and keeps the old value in view meanwhile. A result is shown unless a
 * later one already is, so a key that changes faster than its loads end still gets values.
 */
export function useLoad<T>(load: () => Promise<T>, key: unknown, delay = 0): Loaded<T> {
  const [loaded, setLoaded] = useState<Loaded<T>>({});
  const count = useRef({ begun: 0, shown: 0 }).current;
  useEffect(() => {
    const start = () => {
      const number = ++count.begun;
      const settle = (result: Loaded<T>) => {
        if (number < count.shown) return;
        count.shown = number;
        setLoaded(result);
      };
      load().then(
        (value) => settle({ value }),
        (error: Error) => number === count.begun && settle({ error: error.message }),
      );
    };
    const timer = setTimeout(start, delay);
    return () => clearTimeout(timer);
  }, [key]);
  return loaded;
}
