import type { VNode } from "preact";
import { useMemo, useRef } from "preact/hooks";
import { selectionOf } from "../data/run";
import { useSwitch } from "../store";
import { useChoice } from "../ui/controls";
import { useSize } from "../ui/size";
import { useView } from "../view";
import { type Colouring, colouringsOf } from "./colouring";
import type { Look } from "./Drawing";
import { LayerList } from "./LayerList";
import { minimapWidth } from "./Minimap";
import { isLinked, type Network, type Vertex, vertexAt } from "./network";
import { PlacementLists, Tree } from "./Outline";
import { Search } from "./Search";
import { allScopes, isScope, scopesAround, verticesOf } from "./scopes";
import { type GraphState, useGraphState } from "./state";
import { Viewport, ZoomButtons } from "./Viewport";

interface GraphProps {
  /** Names this network's scopes and camera in the address. */
  id: string;
  network: Network;
  /** What the search covers, if that is more than this network. */
  searched?: Vertex[];
}

const mostScopeCharacters = 24;

function ScopeButtons({ state: { tree, open, cursor, setOpen } }: { state: GraphState }): VNode | null {
  const { names } = useView().run;
  if (!tree.some(isScope)) return null;
  return (
    <div class="toolbar scopes">
      <button type="button" onClick={() => setOpen(allScopes(tree), true)}>
        Expand all
      </button>
      <button type="button" onClick={() => setOpen(allScopes(tree), false)}>
        Collapse all
      </button>
      {scopesAround(tree, cursor)
        .filter(({ id }) => open.has(id))
        .map((scope) => (
          <button
            type="button"
            key={scope.id}
            class="name"
            aria-label={`Close ${scope.title}`}
            title={`Close ${scope.path}`}
            onClick={() => setOpen([scope], false)}
          >
            − {names.within(scope.title, mostScopeCharacters)}
          </button>
        ))}
    </div>
  );
}

function Legend({ colouring }: { colouring: Colouring }): VNode {
  return (
    <div class="scale help">
      {colouring.legend.map(({ shade, text }) => (
        <span key={shade}>
          <i class={shade} /> {text}
        </span>
      ))}
      <span>
        <i /> no figure
      </span>
    </div>
  );
}

export function GraphView({ id, network, searched = network.vertices }: GraphProps): VNode {
  const { run } = useView();
  const frame = useRef<HTMLDivElement>(null);
  const stage = useRef<HTMLDivElement>(null);
  const { width, height } = useSize(stage);
  const size = { width: Math.max(0, width - minimapWidth), height };
  const state = useGraphState(run.index > 0 ? `${id}.${run.index}` : id, network, size);
  const [asTree, setAsTree] = useSwitch("tree");
  const colourings = useMemo(() => colouringsOf(run), [run]);
  const [colouring, colouringChoice] = useChoice("colour", "Colour by", colourings);
  const linked = useMemo(() => isLinked(network), [network]);
  const form = !linked ? "list" : asTree ? "tree" : "drawing";

  const looks = useMemo(() => {
    const blamed = new Set(run.result.findings.map((finding) => vertexAt(network, run.placeOf(selectionOf(finding)))));
    return state.layout.boxes.map(({ item }): Look => {
      const vertices = verticesOf(item);
      return {
        paint: colouring?.paint(
          vertices.map((vertex) => vertex.place),
          vertices[0]?.selection.kind === "layer",
        ),
        blamed: vertices.some((vertex) => blamed.has(vertex)),
      };
    });
  }, [state.layout, colouring, run, network]);

  return (
    <div class={`graph as-${form}`} ref={frame}>
      <div class="toolbar">
        <Search vertices={searched} onPick={state.reveal} />
        <span class="push" />
        {form !== "tree" && colouringChoice}
        {linked && (
          <button type="button" aria-pressed={asTree} onClick={() => setAsTree(!asTree)}>
            Tree
          </button>
        )}
        <button
          type="button"
          aria-label="Full screen"
          title="Full screen"
          onClick={() => (document.fullscreenElement ? document.exitFullscreen() : frame.current?.requestFullscreen())}
        >
          ⤢
        </button>
      </div>
      <PlacementLists vertices={network.vertices} selected={state.selected} onPick={state.reveal} />
      {linked ? (
        <ScopeButtons state={state} />
      ) : (
        <p class="help">The files do not say how the layers connect, so they are listed in order.</p>
      )}
      <div class="stage" ref={stage}>
        {form === "list" && <LayerList vertices={network.vertices} colouring={colouring} selected={state.selected} />}
        {form === "tree" && (
          <nav class="outline" aria-label="Tree of the network">
            <Tree items={state.tree} state={state} />
          </nav>
        )}
        {form === "drawing" && <Viewport state={state} looks={looks} size={size} />}
      </div>
      {form === "drawing" && <ZoomButtons state={state} size={size} />}
      {form !== "tree" && colouring && <Legend colouring={colouring} />}
    </div>
  );
}
