// The small pieces that every tab is made of.
import type { ComponentChildren, RefObject, VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { none } from "../data/format";
import type { Selection } from "../data/run";
import { toFragment, useView } from "../state";

interface CardProps {
  title: string;
  help?: ComponentChildren;
  /** Controls and labels beside the title. */
  tools?: ComponentChildren;
  children: ComponentChildren;
}

export function Card({ title, help, tools, children }: CardProps): VNode {
  return (
    <section class="card" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <div class="tools">{tools}</div>
      </header>
      {help && <p class="help">{help}</p>}
      {children}
    </section>
  );
}

/** Says why a part has no data, and how to get it. */
export function Missing({ children }: { children: ComponentChildren }): VNode {
  return <p class="missing">{children}</p>;
}

export type Tone = "good" | "bad" | "warn" | "info" | "plain";

export function Badge({
  tone = "plain",
  title,
  children,
}: {
  tone?: Tone;
  title?: string;
  children: ComponentChildren;
}): VNode {
  return (
    <span class={`badge ${tone}`} title={title}>
      {children}
    </span>
  );
}

export function Tile({
  label,
  value,
  children,
}: {
  label: string;
  value: string;
  children?: ComponentChildren;
}): VNode {
  return (
    <section class="tile" aria-label={label}>
      <h2>{label}</h2>
      <strong>{value}</strong>
      <div class="help">{children}</div>
    </section>
  );
}

export function Meter({ share }: { share: number }): VNode {
  return (
    <span class="meter">
      <span style={{ width: `${Math.min(1, share) * 100}%` }} />
    </span>
  );
}

export type Fact = [label: string, value: ComponentChildren, help?: string];

/** Labelled values, without those that are missing. */
export function Facts({ facts }: { facts: Fact[] }): VNode {
  return (
    <dl class="facts">
      {facts
        .filter(([, value]) => value != null && value !== "" && value !== false && value !== none)
        .map(([label, value, help]) => (
          <div key={`${label} ${help}`} title={help}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ))}
    </dl>
  );
}

/** A name that selects what it names, in `tab` or else in the tab at hand. */
export function NameLink({ to, tab }: { to: Selection; tab?: string }): VNode {
  const { location } = useView();
  return (
    <a class="name" href={toFragment({ ...location, tab: tab ?? location.tab, selection: to })}>
      {to.name}
    </a>
  );
}

export function TabLink({ tab, children }: { tab: string; children: ComponentChildren }): VNode {
  return <a href={toFragment({ ...useView().location, tab })}>{children}</a>;
}

interface Option {
  key: string;
  label: string;
}

/** A drop-down list and its choice, which is the first option until the reader picks another. */
export function useChoice<T extends Option>(label: string, options: T[]): [T | undefined, VNode | undefined] {
  const [key, setKey] = useState<string>();
  const chosen = options.find((option) => option.key === key) ?? options[0];
  return [chosen, chosen && <Choice label={label} options={options} value={chosen.key} onChange={setKey} />];
}

export function Choice(props: {
  label: string;
  options: Option[];
  value: string;
  onChange: (key: string) => void;
}): VNode {
  return (
    <label class="choice">
      {props.label}
      <select
        aria-label={props.label}
        value={props.value}
        onChange={(event) => props.onChange(event.currentTarget.value)}
      >
        {props.options.map((option) => (
          <option key={option.key} value={option.key}>
            {option.label}
          </option>
        ))}
      </select>
    </label>
  );
}

/** The first few items of a list, and a button for the rest. */
export function Few({ items, most }: { items: VNode[]; most: number }): VNode {
  const [all, setAll] = useState(false);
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

export interface Size {
  width: number;
  height: number;
}

export function useSize(element: RefObject<HTMLElement | null>): Size {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const target = element.current;
    if (!target) return;
    const measure = (): void => {
      const { clientWidth: width, clientHeight: height } = target;
      setSize((old) => (old.width === width && old.height === height ? old : { width, height }));
    };
    measure();
    const observer = new ResizeObserver(measure);
    observer.observe(target);
    return () => observer.disconnect();
  }, [element]);
  return size;
}
