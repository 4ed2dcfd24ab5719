import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { handling } from "../ui/keys";
import type { Size } from "../ui/size";
import { type Camera, fitted, focused, panned, readingZoom, seenBy, zoomed } from "./camera";
import { Drawing, type Look } from "./Drawing";
import type { Box, Point } from "./layout";
import { Minimap } from "./Minimap";
import { allScopes, isScope, verticesOf } from "./scopes";
import type { GraphState } from "./state";

const zoomStep = 1.3;
const keyStep = 80;
const leastDrag = 4;

function zoomBy({ camera, layout, look }: GraphState, size: Size, factor: number, anchor?: Point): void {
  look(zoomed(camera, factor, fitted(layout, size).zoom / 2, anchor));
}

function activate({ setOpen, reveal }: GraphState, { item }: Box): void {
  if (isScope(item)) setOpen([item], true, item.vertices[0]);
  else reveal(item);
}

/** Selects the next node. On a closed scope only the cursor moves, so that it stays closed. */
function step({ layout, cursor, boxOf, point, reveal }: GraphState, by: number): void {
  const current = boxOf(cursor);
  const item = layout.boxes[current ? layout.boxes.indexOf(current) + by : 0]?.item;
  const vertex = item && verticesOf(item)[0];
  if (vertex) (isScope(item) ? point : reveal)(vertex);
}

function keysOf(state: GraphState, size: Size): Record<string, () => void> {
  const { camera, look, cursor, open, tree } = state;
  const current = state.boxOf(cursor);
  const innermost = allScopes(
    tree,
    ({ id, vertices }) => open.has(id) && vertices.some((vertex) => vertex === cursor),
  ).at(-1);
  return {
    ArrowUp: () => look(panned(camera, 0, -keyStep)),
    ArrowDown: () => look(panned(camera, 0, keyStep)),
    ArrowLeft: () => look(panned(camera, -keyStep, 0)),
    ArrowRight: () => look(panned(camera, keyStep, 0)),
    "+": () => zoomBy(state, size, zoomStep),
    "=": () => zoomBy(state, size, zoomStep),
    "-": () => zoomBy(state, size, 1 / zoomStep),
    "0": () => look(fitted(state.layout, size)),
    j: () => step(state, 1),
    k: () => step(state, -1),
    Enter: () => current && activate(state, current),
    Backspace: () => innermost && state.setOpen([innermost], false),
  };
}

export function ZoomButtons({ state, size }: { state: GraphState; size: Size }): VNode {
  const keys = keysOf(state, size);
  const { camera, cursor, layout, boxOf, look } = state;
  return (
    <div class="toolbar zoom">
      <button type="button" aria-label="Zoom in" onClick={keys["+"]}>
        +
      </button>
      <button type="button" aria-label="Zoom out" onClick={keys["-"]}>
        −
      </button>
      <button type="button" onClick={keys["0"]}>
        Fit
      </button>
      <button type="button" onClick={() => look(focused(boxOf(cursor) ?? camera, readingZoom, layout, size))}>
        Reset
      </button>
      <span class="help push">Drag to pan, Ctrl+wheel to zoom</span>
    </div>
  );
}

export function Viewport({ state, looks, size }: { state: GraphState; looks: Look[]; size: Size }): VNode {
  const { camera, layout, look } = state;
  const element = useRef<HTMLDivElement>(null);
  const drag = useRef<{ start: Point; camera: Camera; target: Element; moved: boolean } | undefined>(undefined);
  const seen = seenBy(camera, size);

  const click = (target: Element): void => {
    const closed = target.closest("[data-scope]")?.getAttribute("data-scope");
    const scope = allScopes(state.tree).find(({ id }) => id === closed);
    const box = layout.boxes[Number(target.closest("[data-box]")?.getAttribute("data-box") ?? -1)];
    if (scope) state.setOpen([scope], false, scope.vertices[0]);
    else if (box) activate(state, box);
  };
  const onPointerDown = (event: PointerEvent): void => {
    if (event.button !== 0 || !(event.target instanceof Element)) return;
    drag.current = { start: { x: event.clientX, y: event.clientY }, camera, target: event.target, moved: false };
    element.current?.setPointerCapture(event.pointerId);
  };
  const onPointerMove = (event: PointerEvent): void => {
    if (!drag.current) return;
    const [right, down] = [drag.current.start.x - event.clientX, drag.current.start.y - event.clientY];
    drag.current.moved ||= Math.hypot(right, down) > leastDrag;
    if (drag.current.moved) look(panned(drag.current.camera, right, down));
  };
  const onPointerUp = (event: PointerEvent): void => {
    if (event.type === "pointerup" && drag.current && !drag.current.moved) click(drag.current.target);
    drag.current = undefined;
  };
  const onWheel = (event: WheelEvent): void => {
    const pinch = event.ctrlKey || event.metaKey;
    // Until the graph is clicked, the wheel is left to scroll the page.
    if (!element.current || (!pinch && document.activeElement !== element.current)) return;
    event.preventDefault();
    const { left, top } = element.current.getBoundingClientRect();
    const anchor = { x: event.clientX - left - size.width / 2, y: event.clientY - top - size.height / 2 };
    if (pinch) zoomBy(state, size, zoomStep ** Math.max(-1, Math.min(1, -event.deltaY / 30)), anchor);
    else look(panned(camera, event.deltaX, event.deltaY));
  };

  return (
    <div class="viewport">
      <div
        class="canvas"
        ref={element}
        role="application"
        aria-label="Graph. Arrows pan, + and - zoom, 0 fits, j and k go to the next and previous box, Enter opens a scope and Backspace closes it."
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the graph is steered with the keyboard
        tabIndex={0}
        {...{ onPointerDown, onPointerMove, onPointerUp, onWheel }}
        onPointerCancel={onPointerUp}
        onKeyDown={handling(keysOf(state, size))}
      >
        {size.width > 0 && <Drawing state={state} looks={looks} seen={seen} />}
      </div>
      <Minimap
        layout={layout}
        looks={looks}
        seen={seen}
        onMove={(point) => look(focused(point, camera.zoom, layout, size))}
      />
    </div>
  );
}
