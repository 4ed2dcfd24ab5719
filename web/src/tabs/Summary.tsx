import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { GraphView } from "../graph/GraphView";
import { sourceNetwork } from "../graph/network";
import { Details } from "../layer/Details";
import { useView } from "../state";
import { Findings } from "../summary/Findings";
import { Speed } from "../summary/Speed";
import { Tasks } from "../summary/Tasks";
import { Tiles } from "../summary/Tiles";
import { Fallbacks, Gates, InputsAndOutputs, Operators, Provenance, Stages } from "../summary/tables";
import { Prose } from "../ui/Prose";
import { Card, Few, Missing } from "../ui/parts";

export function Summary(): VNode {
  const { run } = useView();
  const { notes, graph } = run.result;
  const network = useMemo(() => sourceNetwork(run), [run]);
  return (
    <>
      <Findings />
      <Tiles />
      <Speed />
      <Gates />
      {notes.length > 0 && (
        <Card title="Notes">
          <Few
            most={3}
            items={notes.map((note) => (
              <p key={note} class="doubt">
                <Prose text={note} />
              </p>
            ))}
          />
        </Card>
      )}
      <Tasks />
      <Stages />
      <Fallbacks />
      <Card title="Model graph">
        {graph.nodes.length > 0 ? (
          <div class="with-details">
            <GraphView network={network} />
            <Details />
          </div>
        ) : (
          <Missing>
            This result has no ONNX graph. To see it, give layerscope inspect the float model before the target.
          </Missing>
        )}
      </Card>
      <InputsAndOutputs />
      <div class="halves">
        <Operators />
        <Provenance />
      </div>
    </>
  );
}
