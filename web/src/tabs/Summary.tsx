import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { GraphView } from "../graph/GraphView";
import { sourceNetwork } from "../graph/network";
import { Details } from "../layer/Details";
import { Findings } from "../summary/Findings";
import { Notes } from "../summary/Notes";
import { Rewritten, Speed } from "../summary/Speed";
import { Tasks } from "../summary/Tasks";
import { Tiles } from "../summary/Tiles";
import { Fallbacks, Gates, InputsAndOutputs, Operators, Provenance, Stages } from "../summary/tables";
import { Link } from "../ui/controls";
import { Card, Missing } from "../ui/parts";
import { useView } from "../view";

export function Summary(): VNode {
  const { run } = useView();
  const { graph } = run.result;
  const network = useMemo(() => sourceNetwork(run), [run]);
  return (
    <>
      <Rewritten />
      <Tiles />
      <Findings />
      <Gates />

      <Notes />
      <Stages />
      <Tasks />
      <Speed />
      <Fallbacks />
      <Card title="Model graph">
        {graph.nodes.length > 0 ? (
          <div class="with-details">
            <GraphView id="model" network={network} />
            <Details />
          </div>
        ) : (
          <Missing>
            This run had no float model. The target's own layers are under{" "}
            <Link to={{ tab: "subgraphs" }}>Subgraphs</Link>.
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
