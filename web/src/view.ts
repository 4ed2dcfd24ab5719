// What the store's fields stand for: the run at hand, and the selected place in it.
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { selecting } from "./data/address";
import type { Place, Run, Selection } from "./data/run";
import { update } from "./store";

export interface View {
  runs: Run[];
  run: Run;
  tab: string;
  /** What the reader chose. Until then, `place` is the most telling one. */
  selection?: Selection;
  place: Place;
  theme: string;
}

export const ViewContext = createContext<View | undefined>(undefined);

export function useView(): View {
  const view = useContext(ViewContext);
  if (!view) throw new Error("useView needs a ViewContext");
  return view;
}

export function select(selection: Selection): void {
  update(selecting(selection));
}
