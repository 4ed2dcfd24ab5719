import type { VNode } from "preact";
import { Few } from "../ui/controls";
import { Prose } from "../ui/Prose";
import { Card } from "../ui/parts";
import { useView } from "../view";

export function Notes(): VNode | null {
  const items = useView().run.result.notes.map((note) => (
    <p key={note} class="doubt">
      <Prose text={note} />
    </p>
  ));
  if (items.length === 0) return null;
  return (
    <Card title="Notes">
      <Few id="notes" most={4} items={items} />
    </Card>
  );
}
