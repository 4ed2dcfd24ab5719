import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useSize } from "../ui/parts";
import { type Camera, fitted, focused, panned, readingZoom, seenBy, zoomed } from "./camera";
import { Drawing, type Look } from "./Drawing";
import type { Box, Layout, Point } from "./layout";
import { Minimap } from "./Minimap";

interface ViewportProps {
  layout: Layout;
  looks: Look[];
  selected?: Box;
  /** Brought into sight whenever it changes. */
  focus?: Box;
  onPick: (box: Box) => void;
  /** Moves the selection along the network. */
  onStep: (step: number) => void;
}

const zoomStep = 1.3;
const keyStep = 80;
const leastDrag = 4;

export function Viewport({ layout, looks, selected, focus, onPick, onStep }: ViewportProps): VNode {
  const element = useRef<HTMLDivElement>(null);
  const size = useSize(element);
  const [camera, setCamera] = useState<Camera>({ x: 0, y: 0, zoom: readingZoom });
  const drag = useRef<{ start: Point; camera: Camera; box?: Box; moved: boolean } | undefined>(undefined);

  const seen = seenBy(camera, size);
  const whole = fitted(layout, size);
  const zoom = (factor: number, anchor?: Point): void =>
    setCamera((old) => zoomed(old, factor, whole.zoom / 2, anchor));

  const readable = camera.zoom >= readingZoom / 2;
  const point = focus ?? layout.boxes[0];
  const frame = (): void => point && setCamera(focused(point, readable ? camera.zoom : readingZoom, layout, size));
  useLayoutEffect(frame, [layout, size]);
  useLayoutEffect(() => {
    if (!point) return;
    const inSight =
      Math.abs(point.x - camera.x) < seen.width * 0.42 && Math.abs(point.y - camera.y) < seen.height * 0.45;
    if (!inSight || !readable) frame();
  }, [focus]);

  const onPointerDown = (event: PointerEvent): void => {
    if (event.button !== 0 || !(event.target instanceof Element)) return;
    const box = layout.boxes[Number(event.target.closest("[data-box]")?.getAttribute("data-box") ?? -1)];
    drag.current = { start: { x: event.clientX, y: event.clientY }, camera, box, moved: false };
    element.current?.setPointerCapture(event.pointerId);
  };
  const onPointerMove = (event: PointerEvent): void => {
    if (!drag.current) return;
    const [right, down] = [drag.current.start.x - event.clientX, drag.current.start.y - event.clientY];
    drag.current.moved ||= Math.hypot(right, down) > leastDrag;
    if (drag.current.moved) setCamera(panned(drag.current.camera, right, down));
  };
  const onPointerUp = (event: PointerEvent): void => {
    if (event.type === "pointerup" && drag.current?.box && !drag.current.moved) onPick(drag.current.box);
    drag.current = undefined;
  };
  const onWheel = (event: WheelEvent): void => {
    const pinch = event.ctrlKey || event.metaKey;
    // Until the graph is clicked, the wheel is left to scroll the page.
    if (!element.current || (!pinch && document.activeElement !== element.current)) return;
    event.preventDefault();
    const { left, top } = element.current.getBoundingClientRect();
    const anchor = { x: event.clientX - left - size.width / 2, y: event.clientY - top - size.height / 2 };
    if (pinch) zoom(zoomStep ** Math.max(-1, Math.min(1, -event.deltaY / 30)), anchor);
    else setCamera((old) => panned(old, event.deltaX, event.deltaY));
  };
  const keys: Record<string, () => void> = {
    ArrowUp: () => setCamera(panned(camera, 0, -keyStep)),
    ArrowDown: () => setCamera(panned(camera, 0, keyStep)),
    ArrowLeft: () => setCamera(panned(camera, -keyStep, 0)),
    ArrowRight: () => setCamera(panned(camera, keyStep, 0)),
    "+": () => zoom(zoomStep),
    "=": () => zoom(zoomStep),
    "-": () => zoom(1 / zoomStep),
    "0": () => setCamera(whole),
    j: () => onStep(1),
    k: () => onStep(-1),
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    const action = keys[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  };

  return (
    <div class="viewport">
      <div
        class="canvas"
        ref={element}
        role="application"
        aria-label="Graph. Arrows pan, + and - zoom, 0 fits, j and k select the next and previous node."
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the graph is steered with the keyboard
        tabIndex={0}
        {...{ onPointerDown, onPointerMove, onPointerUp, onWheel, onKeyDown }}
        onPointerCancel={onPointerUp}
      >
        {size.width > 0 && <Drawing layout={layout} looks={looks} selected={selected} seen={seen} zoom={camera.zoom} />}
      </div>
      <Minimap
        layout={layout}
        looks={looks}
        seen={seen}
        onMove={(point) => setCamera(focused(point, camera.zoom, layout, size))}
      />
      <div class="zoom">
        <button type="button" aria-label="Zoom in" onClick={keys["+"]}>
          +
        </button>
        <button type="button" aria-label="Zoom out" onClick={keys["-"]}>
          −
        </button>
        <button type="button" onClick={keys["0"]}>
          Fit
        </button>
        <button type="button" onClick={() => setCamera(focused(selected ?? camera, readingZoom, layout, size))}>
          Reset
        </button>
      </div>
    </div>
  );
}
