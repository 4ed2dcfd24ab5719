import { useEffect, useState } from "preact/hooks";

/** What `load` gives, or its error; undefined until then. It loads again when `inputs` change. */
export function useLoaded<T>(load: () => Promise<T>, inputs: unknown[]): T | Error | undefined {
  const [loaded, setLoaded] = useState<T | Error>();
  useEffect(() => {
    let wanted = true;
    const keep = (value: T | Error): void => {
      if (wanted) setLoaded(value);
    };
    load().then(keep, keep);
    return () => {
      wanted = false;
    };
  }, inputs);
  return loaded;
}
