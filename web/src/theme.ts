import { useState } from "preact/hooks";

const storageKey = "layerscope-theme";

// Browsers may refuse storage to local files; the choice then lasts until the page is closed.
function withStorage<T>(use: (storage: Storage) => T): T | undefined {
  try {
    return use(window.localStorage);
  } catch {
    return undefined;
  }
}

// Charts read their colours while they render, so the document must change before the state does.
function applied(theme: string): string {
  document.documentElement.dataset.theme = theme;
  return theme;
}

/** The theme, which follows the system until the reader switches it. */
export function useTheme(): [string, () => void] {
  const [theme, setTheme] = useState(() => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    return applied(withStorage((storage) => storage.getItem(storageKey)) ?? system);
  });
  const toggle = (): void => {
    const next = theme === "dark" ? "light" : "dark";
    withStorage((storage) => storage.setItem(storageKey, next));
    setTheme(applied(next));
  };
  return [theme, toggle];
}
