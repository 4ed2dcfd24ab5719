import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { shortened } from "../data/format";
import { selectionOf } from "../data/run";
import { useView } from "../state";
import { useChoice } from "../ui/parts";
import { colouringsOf } from "./colouring";
import type { Look } from "./Drawing";
import { type Box, layOut } from "./layout";
import { type Network, type Vertex, vertexAt } from "./network";
import { PlacementLists, Tree } from "./Outline";
import { Search } from "./Search";
import { allScopes, isScope, scopesAround, scopesOpenAtFirst, scopeTree, verticesOf, visibleItems } from "./scopes";
import { Viewport } from "./Viewport";

/** Give it a new `key` along with a new network. */
export function GraphView({ network }: { network: Network }): VNode {
  const { run, place, go } = useView();
  const frame = useRef<HTMLDivElement>(null);
  const tree = useMemo(() => scopeTree(network.vertices), [network]);
  const selected = useMemo(() => vertexAt(network, place), [network, place]);
  const around = scopesAround(tree, selected);
  const [open, setOpen] = useState(() => new Set([...scopesOpenAtFirst(tree), ...around.map(({ id }) => id)]));
  const [asTree, setAsTree] = useState(false);
  const [focus, setFocus] = useState(selected);
  const [colouring, colouringChoice] = useChoice(
    "Colour by",
    useMemo(() => colouringsOf(run), [run]),
  );

  useLayoutEffect(() => {
    if (around.some(({ id }) => !open.has(id))) setOpen(new Set([...open, ...around.map(({ id }) => id)]));
    setFocus(selected);
  }, [selected]);

  const layout = useMemo(() => layOut(visibleItems(tree, open), network.links), [tree, open, network]);
  const looks = useMemo(() => {
    const blamed = new Set(run.result.findings.map((finding) => vertexAt(network, run.placeOf(selectionOf(finding)))));
    return layout.boxes.map(({ item }): Look => {
      const vertices = verticesOf(item);
      return {
        paint: colouring?.paint(vertices.map((vertex) => vertex.place)),
        blamed: vertices.some((vertex) => blamed.has(vertex)),
      };
    });
  }, [layout, colouring, run, network]);

  const boxOf = (vertex?: Vertex): Box | undefined =>
    vertex && layout.boxes.find(({ item }) => verticesOf(item).includes(vertex));
  const select = (vertex?: Vertex): void => vertex && go({ selection: vertex.selection });
  const pick = ({ item }: Box): void => {
    if (isScope(item)) setOpen(new Set([...open, item.id]));
    else select(item);
    setFocus(verticesOf(item)[0]);
  };
  const step = (by: number): void => {
    // An output is its producer's tensor, so stepping onto it would lead back to the producer.
    const stops = network.vertices.filter((vertex) => !vertex.terminal || vertex.title === "Input");
    select(stops[selected ? stops.indexOf(selected) + by : 0]);
  };
  const close = (id: string): void => {
    setOpen(new Set([...open].filter((other) => other !== id)));
    setFocus(selected);
  };

  return (
    <div class="graph" ref={frame}>
      <div class="toolbar">
        <Search vertices={network.vertices} selected={selected} onPick={select} />
        <span class="push" />
        {!asTree && colouringChoice}
        <button type="button" aria-pressed={asTree} onClick={() => setAsTree(!asTree)}>
          Tree
        </button>
        <button
          type="button"
          aria-label="Full screen"
          title="Full screen"
          onClick={() => (document.fullscreenElement ? document.exitFullscreen() : frame.current?.requestFullscreen())}
        >
          ⤢
        </button>
      </div>
      <PlacementLists vertices={network.vertices} selected={selected} onPick={select} />
      {!asTree && tree.some(isScope) && (
        <div class="toolbar scopes">
          <button type="button" onClick={() => setOpen(new Set(allScopes(tree).map(({ id }) => id)))}>
            Expand all
          </button>
          <button type="button" onClick={() => setOpen(new Set())}>
            Collapse all
          </button>
          {around
            .filter(({ id }) => open.has(id))
            .map(({ id, title }) => (
              <button
                type="button"
                key={id}
                class="name"
                aria-label={`Collapse ${title}`}
                title={`Collapse ${title}`}
                onClick={() => close(id)}
              >
                ▾ {shortened(title, 24)}
              </button>
            ))}
        </div>
      )}
      {asTree ? (
        <nav class="outline" aria-label="Tree of the network">
          <Tree items={tree} selected={selected} onPick={select} />
        </nav>
      ) : (
        <Viewport
          layout={layout}
          looks={looks}
          selected={boxOf(selected)}
          focus={boxOf(focus)}
          onPick={pick}
          onStep={step}
        />
      )}
      <div class="scale help" style={asTree ? { display: "none" } : undefined}>
        {colouring?.legend.map(({ shade, text }) => (
          <span key={shade}>
            <i class={shade} /> {text}
          </span>
        ))}
        {colouring && (
          <span>
            <i /> no figure
          </span>
        )}
        <span class="push">Drag to pan, Ctrl+wheel to zoom</span>
      </div>
    </div>
  );
}
