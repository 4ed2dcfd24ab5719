import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import type { Size } from "../ui/size";
import type { Look } from "./Drawing";
import { boxHeight, boxWidth, type Layout, type Point } from "./layout";

interface MinimapProps {
  layout: Layout;
  looks: Look[];
  seen: Point & Size;
  onMove: (point: Point) => void;
}

export const minimapWidth = 56;
/** However long the network, a box stays at least this share of the map's height. */
const leastBoxShare = 1 / 300;

/** The whole drawing, stretched over a strip: networks are far longer than they are wide. */
export function Minimap({ layout, looks, seen, onMove }: MinimapProps): VNode {
  const boxes = useMemo(() => {
    const height = Math.max(boxHeight, layout.height * leastBoxShare);
    const paths = new Map<string, string>();
    for (const [index, { x, y }] of layout.boxes.entries()) {
      const shade = looks[index]?.paint?.shade ?? "";
      paths.set(
        shade,
        `${paths.get(shade) ?? ""}M${x - boxWidth / 2} ${y - height / 2}h${boxWidth}v${height}h${-boxWidth}z`,
      );
    }
    // Sorted, the hottest shades are drawn last and so on top.
    return [...paths.keys()].sort().map((shade) => <path key={shade} class={shade} d={paths.get(shade)} />);
  }, [layout, looks]);

  const move = (event: PointerEvent): void => {
    if (event.buttons !== 1 || !(event.currentTarget instanceof Element)) return;
    const { left, top, width, height } = event.currentTarget.getBoundingClientRect();
    onMove({ x: ((event.clientX - left) / width) * layout.width, y: ((event.clientY - top) / height) * layout.height });
  };
  return (
    <svg
      class="minimap"
      style={{ width: `${minimapWidth}px` }}
      viewBox={`0 0 ${layout.width} ${layout.height}`}
      preserveAspectRatio="none"
      aria-hidden="true"
      onPointerDown={move}
      onPointerMove={move}
    >
      {boxes}
      <rect class="seen" {...seen} />
    </svg>
  );
}
