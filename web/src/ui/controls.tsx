// Links and controls. What the reader sets with them goes into the store, under their `id`.
import type { ComponentChildren, VNode } from "preact";
import { useMemo } from "preact/hooks";
import { type Fields, selecting, toAddress } from "../data/address";
import type { Selection } from "../data/run";
import { useField, useStore, useSwitch, visit } from "../store";
import { useView } from "../view";

/** Leads to the view at hand with some fields changed. */
export function Link({ to, children }: { to: Fields; children: ComponentChildren }): VNode {
  const address = useStore((fields) => toAddress({ ...fields, scroll: undefined, ...to }));
  const onClick = (event: MouseEvent): void => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    event.stopPropagation();
    visit(to);
  };
  return (
    <a href={address} onClick={onClick}>
      {children}
    </a>
  );
}

/** A name that selects what it names, in `tab` or else in the tab at hand. */
export function NameLink({ to, tab, text = to.name }: { to: Selection; tab?: string; text?: string }): VNode {
  const view = useView();
  return (
    <Link to={{ tab: tab ?? view.tab, ...selecting(to) }}>
      <span class="name">{text}</span>
    </Link>
  );
}

interface Option {
  key: string;
  label: string;
}

/** A drop-down list and its choice, which is the first option until the reader picks another. */
export function useChoice<T extends Option>(
  id: string,
  label: string,
  options: T[],
): [T | undefined, VNode | undefined] {
  const [key, setKey] = useField(id);
  const chosen = options.find((option) => option.key === key) ?? options[0];
  return [chosen, chosen && <Choice label={label} options={options} value={chosen.key} onChange={setKey} />];
}

export function Choice(props: {
  label: string;
  options: Option[];
  value: string;
  onChange: (key: string) => void;
}): VNode {
  // There can be thousands, and a graph renders its lists with every move.
  const options = useMemo(
    () =>
      props.options.map((option) => (
        <option key={option.key} value={option.key}>
          {option.label}
        </option>
      )),
    [props.options],
  );
  return (
    <label class="choice">
      <span>{props.label}</span>
      <select
        aria-label={props.label}
        value={props.value}
        onChange={(event) => props.onChange(event.currentTarget.value)}
      >
        {options}
      </select>
    </label>
  );
}

/** The first few items of a list, and a button for the rest. */
export function Few({ id, items, most }: { id: string; items: VNode[]; most: number }): VNode {
  const [all, setAll] = useSwitch(`${id}.all`);
  return (
    <>
      {all ? items : items.slice(0, most)}
      {items.length > most && (
        <button type="button" class="more" onClick={() => setAll(!all)}>
          {all ? "Show fewer" : `Show ${items.length - most} more`}
        </button>
      )}
    </>
  );
}

export function Folded({ id, title, children }: { id: string; title: string; children: ComponentChildren }): VNode {
  const [open, setOpen] = useSwitch(`${id}.open`);
  return (
    <details open={open} onToggle={({ currentTarget }) => currentTarget.open !== open && setOpen(currentTarget.open)}>
      <summary>{title}</summary>
      {children}
    </details>
  );
}
