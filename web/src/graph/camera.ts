import type { Size } from "../ui/size";
import { boxHeight, boxWidth, type Point } from "./layout";

/** The point of the drawing that is in the middle of the view, and the magnification. */
export interface Camera extends Point {
  zoom: number;
}

export const readingZoom = 0.9;
const mostZoom = 2.5;

export function fitted(drawing: Size, view: Size): Camera {
  const zoom = Math.min(1, view.width / drawing.width, view.height / drawing.height);
  return { x: drawing.width / 2, y: drawing.height / 2, zoom };
}

/** Looks at a point from near enough to read, without wasting the view on the emptiness around the drawing. */
export function focused(point: Point, zoom: number, drawing: Size, view: Size): Camera {
  const within = (at: number, whole: number, seen: number): number =>
    whole <= seen ? whole / 2 : Math.max(seen / 2, Math.min(whole - seen / 2, at));
  return {
    x: within(point.x, drawing.width, view.width / zoom),
    y: within(point.y, drawing.height, view.height / zoom),
    zoom,
  };
}

/** Stays as it is if the point can be read from there, and else looks at it. */
export function revealing(camera: Camera, point: Point, drawing: Size, view: Size): Camera {
  const readable = camera.zoom >= readingZoom / 2;
  const { width, height } = seenBy(camera, view);
  const inSight =
    Math.abs(point.x - camera.x) < (width - boxWidth) / 2 && Math.abs(point.y - camera.y) < height / 2 - boxHeight;
  return readable && inSight ? camera : focused(point, readable ? camera.zoom : readingZoom, drawing, view);
}

/** `anchor`, in pixels from the middle of the view, stays where it is. */
export function zoomed(camera: Camera, factor: number, leastZoom: number, anchor: Point = { x: 0, y: 0 }): Camera {
  const zoom = Math.max(leastZoom, Math.min(mostZoom, camera.zoom * factor));
  const shift = 1 / camera.zoom - 1 / zoom;
  return { x: camera.x + anchor.x * shift, y: camera.y + anchor.y * shift, zoom };
}

export function panned(camera: Camera, right: number, down: number): Camera {
  return { ...camera, x: camera.x + right / camera.zoom, y: camera.y + down / camera.zoom };
}

export function seenBy(camera: Camera, view: Size): Point & Size {
  const width = view.width / camera.zoom;
  const height = view.height / camera.zoom;
  return { x: camera.x - width / 2, y: camera.y - height / 2, width, height };
}
