import type { VNode } from "preact";
import { countOf, shortened } from "../data/format";
import type { Size } from "../ui/parts";
import type { Paint } from "./colouring";
import { type Box, boxHeight, boxWidth, type Edge, edgePath, type Layout, type Point } from "./layout";
import { isScope } from "./scopes";

export interface Look {
  paint?: Paint;
  /** Whether a finding points at it, or at something inside it. */
  blamed: boolean;
}

interface DrawingProps {
  layout: Layout;
  looks: Look[];
  selected?: Box;
  seen: Point & Size;
  zoom: number;
}

/** Below this, text cannot be read and only slows the drawing. */
const leastZoomForText = 0.35;

function BoxShape({
  box,
  index,
  look,
  selected,
  text,
}: {
  box: Box;
  index: number;
  look?: Look;
  selected: boolean;
  text: boolean;
}): VNode {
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
  const room = figure ? 14 : 21;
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
      {selected && <rect class="ring" x={-4} y={-4} width={boxWidth + 8} height={boxHeight + 8} rx={radius + 4} />}
      {text && (
        <>
          <text class="title" x={inset} y={17}>
            {scope
              ? `▸ ${shortened(item.title, room - 1)}`
              : item.title.length > room
                ? `${item.title.slice(0, room - 1)}…`
                : item.title}
          </text>
          <text class="figure" x={boxWidth - inset} y={17}>
            {figure}
          </text>
          <text class="subtitle" x={inset} y={33}>
            {shortened(name, radius > 6 ? 24 : 26)}
          </text>
        </>
      )}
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
export function Drawing({ layout, looks, selected, seen, zoom }: DrawingProps): VNode {
  const text = zoom >= leastZoomForText;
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
              text={text}
            />
          ),
      )}
    </svg>
  );
}
