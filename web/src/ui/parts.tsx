// The small pieces that every tab is made of.
import type { ComponentChildren, VNode } from "preact";
import { none } from "../data/format";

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
      <strong style={{ "--characters": value.length }}>{value}</strong>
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
