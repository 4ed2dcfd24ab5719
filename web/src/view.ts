// What the reader is looking at. It lives in the URL fragment, so that links and the back button work.
import { createContext } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import { type Place, type Run, type Selection, selectionKinds } from "./data/run";

export interface Location {
  tab?: string;
  run: number;
  selection?: Selection;
}

function parseFragment(fragment: string): Location {
  const fields = new URLSearchParams(fragment.slice(1));
  const kind = selectionKinds.find((candidate) => fields.has(candidate));
  return {
    tab: fields.get("tab") ?? undefined,
    run: Number(fields.get("run")),
    selection: kind && { kind, name: fields.get(kind) ?? "" },
  };
}

export function toFragment({ tab, run, selection }: Location): string {
  const fields = new URLSearchParams();
  if (tab) fields.set("tab", tab);
  if (run) fields.set("run", String(run));
  if (selection) fields.set(selection.kind, selection.name);
  return `#${fields}`;
}

export function useLocation(): [Location, (next: Location) => void] {
  const [location, setLocation] = useState(() => parseFragment(window.location.hash));
  useEffect(() => {
    const follow = (): void => setLocation(parseFragment(window.location.hash));
    window.addEventListener("hashchange", follow);
    return () => window.removeEventListener("hashchange", follow);
  }, []);
  const go = (next: Location): void => {
    // Only a change of tab is a step in the history: walking through a table would flood it.
    if (next.tab === location.tab) window.location.replace(toFragment(next));
    else window.location.assign(toFragment(next));
    setLocation(next);
  };
  return [location, go];
}

export interface View {
  runs: Run[];
  run: Run;
  location: Location;
  /** What the selection stands for in this run. */
  place: Place;
  theme: string;
  go: (change: Partial<Location>) => void;
  select: (kind: Selection["kind"], name: string) => void;
}

export const ViewContext = createContext<View | undefined>(undefined);

export function useView(): View {
  const view = useContext(ViewContext);
  if (!view) throw new Error("useView needs a ViewContext");
  return view;
}
