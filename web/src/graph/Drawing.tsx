import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { countOf } from "../data/format";
import type { Size } from "../ui/size";
import { useView } from "../view";
import type { Paint } from "./colouring";
import { type Box, boxHeight, boxWidth, type Edge, edgePath, type Point } from "./layout";
import { allScopes, isScope, type Scope } from "./scopes";
import type { GraphState } from "./state";

export interface Look {
  paint?: Paint;
  /** Whether a finding points at it, or at something inside it. */
  blamed: boolean;
}

/** Below this, text cannot be read and only slows the drawing. */
const leastZoomForText = 0.35;

// In DejaVu Sans, which is the widest of the usual fallbacks.
const titleCharacterWidth = 8.7;
const figureCharacterWidth = 7;

interface BoxProps {
  box: Box;
  index: number;
  look?: Look;
  selected: boolean;
  pointedAt: boolean;
  /** The open scopes that start with this box. */
  starts: Scope[];
  text: boolean;
}

function CloseButton({ scope, position }: { scope: Scope; position: number }): VNode {
  return (
    <g class="close" data-scope={scope.id} transform={`translate(${position * 19 + 4} -3)`}>
      <title>Close {scope.path || scope.title}</title>
      <circle r={8} />
      <path d="M-4 0h8" />
    </g>
  );
}

function BoxShape({ box, index, look, selected, pointedAt, starts, text }: BoxProps): VNode {
  const { names } = useView().run;
  const { item } = box;
  const scope = isScope(item);
  const name = scope ? `${item.path} (${item.vertices.length})` : item.selection.name;
  const status =
    scope || item.place.row?.status === "compared"
      ? ""
      : (item.place.row?.status?.replace("_comparable", " comp.") ?? "");
  const figure = look?.paint?.text ?? (status === "identical" ? "" : status);
  const radius = !scope && item.terminal ? boxHeight / 2 : 6;
  const inset = radius > 6 ? 15 : 9;
  const room = Math.floor((boxWidth - 2 * inset - figure.length * figureCharacterWidth) / titleCharacterWidth);
  return (
    <g
      class={`box ${look?.paint?.shade ?? ""} ${selected ? "selected" : ""}`}
      data-box={index}
      transform={`translate(${box.x - boxWidth / 2} ${box.y - boxHeight / 2})`}
    >
      <title>
        {scope ? `${item.path}\n${countOf(item.vertices.length, "node")}. Click to open.` : `${item.title}\n${name}`}
      </title>
      {scope && <rect x={4} y={4} width={boxWidth} height={boxHeight} rx={radius} />}
      <rect width={boxWidth} height={boxHeight} rx={radius} />
      {(selected || pointedAt) && (
        <rect
          class={selected ? "ring" : "ring cursor"}
          x={-4}
          y={-4}
          width={boxWidth + 8}
          height={boxHeight + 8}
          rx={radius + 4}
        />
      )}
      {text && (
        <>
          <text class="title" x={inset} y={17}>
            {scope
              ? `▸ ${names.within(item.title, room - 1)}`
              : item.title.length > room
                ? `${item.title.slice(0, room - 1)}…`
                : item.title}
          </text>
          <text class="figure" x={boxWidth - inset} y={17}>
            {figure}
          </text>
          <text class="subtitle" x={inset} y={33}>
            {names.within(name, radius > 6 ? 24 : 26)}
          </text>
        </>
      )}
      {text && starts.map((open, at) => <CloseButton key={open.id} scope={open} position={at} />)}
      {look?.blamed && (
        <g class="blame" transform={`translate(${boxWidth} 0)`}>
          <circle r={9} />
          <text y={4.5}>!</text>
        </g>
      )}
    </g>
  );
}

/** Only what is in sight is drawn. */
export function Drawing({ state, looks, seen }: { state: GraphState; looks: Look[]; seen: Point & Size }): VNode {
  const { layout, tree, open, camera, boxOf } = state;
  const selected = boxOf(state.selected);
  const text = camera.zoom >= leastZoomForText;
  const starts = useMemo(
    () =>
      Map.groupBy(
        allScopes(tree, ({ id }) => open.has(id)),
        ({ vertices }) => boxOf(vertices[0]),
      ),
    [layout],
  );
  const inSight = (a: Point, b: Point): boolean =>
    Math.max(a.y, b.y) > seen.y - boxHeight && Math.min(a.y, b.y) < seen.y + seen.height + boxHeight;
  const edges = layout.edges.filter(({ from, to }) => inSight(from, to));
  const touches = ({ from, to }: Edge): boolean => from === selected || to === selected;
  // A tensor's shape is written once, however many nodes read it.
  const labelled = new Map(edges.filter(({ label }) => text && label).map((edge) => [edge.from, edge]));
  return (
    <svg class="drawing" viewBox={`${seen.x} ${seen.y} ${seen.width} ${seen.height}`} aria-hidden="true">
      <marker
        id="arrow"
        viewBox="0 0 8 8"
        refX="7"
        refY="4"
        markerWidth="8"
        markerHeight="8"
        markerUnits="userSpaceOnUse"
        orient="auto"
      >
        <path d="M0 1L8 4L0 7z" />
      </marker>
      <g marker-end={text ? "url(#arrow)" : undefined}>
        {edges.map((edge) => (
          <path
            key={`${edge.from.item.id}\n${edge.to.item.id}`}
            class={touches(edge) ? "edge selected" : "edge"}
            d={edgePath(edge)}
          />
        ))}
      </g>
      {[...labelled.values()].map(({ from, label }) => (
        <text key={from.item.id} class="edge-label" x={from.x + 7} y={from.y + boxHeight / 2 + 17}>
          {label}
        </text>
      ))}
      {layout.boxes.map(
        (box, index) =>
          inSight(box, box) && (
            <BoxShape
              key={box.item.id}
              box={box}
              index={index}
              look={looks[index]}
              selected={box === selected}
              pointedAt={box === boxOf(state.cursor)}
              starts={starts.get(box) ?? []}
              text={text}
            />
          ),
      )}
    </svg>
  );
}
