// The one store of the view's state. It lives in the address, so that links, reloading and Back keep all of it.
import { useLayoutEffect, useState } from "preact/hooks";
import { type Fields, parseAddress, toAddress } from "./data/address";

/** Browsers refuse a page that changes its address much more often, as a drag or a held key would. */
const millisecondsBetweenWrites = 100;

const listeners = new Set<() => void>();
let fields = parseAddress(location.hash);
let written = location.hash;
let pause: number | undefined;

function publish(next: Fields): void {
  fields = next;
  for (const listener of [...listeners]) listener();
}

function write(method: "assign" | "replace"): void {
  if (toAddress(fields) === (written || "#")) return;
  location[method](toAddress(fields));
  written = location.hash;
  clearTimeout(pause);
  pause = setTimeout(() => {
    pause = undefined;
    write("replace");
  }, millisecondsBetweenWrites);
}

window.addEventListener("hashchange", () => {
  if (location.hash === written) return;
  clearTimeout(pause);
  pause = undefined;
  written = location.hash;
  publish(parseAddress(written));
});

/** Changes the view in place: walking through a table must not flood the history. */
export function update(change: Fields): void {
  publish({ ...fields, ...change });
  if (pause === undefined) write("replace");
}

/** Changes the view as a step that Back undoes. */
export function visit(change: Fields): void {
  fields = { ...fields, scroll: window.scrollY >= 1 ? String(Math.round(window.scrollY)) : undefined };
  write("replace");
  publish({ ...fields, scroll: undefined, ...change });
  write("assign");
}

/** Reads from the store, and renders again only when that changes. */
export function useStore<T extends string | undefined>(read: (fields: Fields) => T): T {
  const [, render] = useState({});
  const value = read(fields);
  useLayoutEffect(() => {
    const check = (): void => {
      if (read(fields) !== value) render({});
    };
    check();
    listeners.add(check);
    return () => listeners.delete(check);
  });
  return value;
}

export function useField(key: string): [string, (value: string) => void] {
  return [useStore((all) => all[key] ?? ""), (value) => update({ [key]: value })];
}

export function useSwitch(key: string): [boolean, (on: boolean) => void] {
  const [value, setValue] = useField(key);
  return [value !== "", (on) => setValue(on ? "1" : "")];
}
