// Turns the mouse's and the fingers' doings on an element into pans, zooms, taps and hovers, in its own pixels.

const TAP_WITHIN = 6; // pixels that a pointer may stray
const PIXELS_TO_DOUBLE = 250; // of the wheel
const LINE_PIXELS = 30; // for a wheel that counts in lines

export function watchGestures(element, { pan, zoom, tap, hover }) {
  const pointers = new Map();
  let strayed = 0;
  const positionOf = event => ({ x: event.offsetX, y: event.offsetY });

  element.onpointerdown = event => {
    if (event.button !== 0) return;
    element.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, positionOf(event));
    strayed = pointers.size > 1 ? Infinity : 0;
  };

  element.onpointermove = event => {
    const now = positionOf(event);
    const before = pointers.get(event.pointerId);
    if (!before) return hover(now);
    const other = [...pointers.values()].find(pointer => pointer !== before);
    pointers.set(event.pointerId, now);
    strayed += distance(now, before);
    if (strayed <= TAP_WITHIN) return;
    hover(null);
    if (other) zoom(distance(now, other) / (distance(before, other) || 1), other);
    else pan(now.x - before.x, now.y - before.y);
  };

  element.onpointerup = element.onpointercancel = event => pointers.delete(event.pointerId);
  element.onpointerleave = () => hover(null);
  // Not on the pointer's release: what a tap opens under a finger would get the click that follows.
  element.onclick = event => {
    if (strayed <= TAP_WITHIN) tap(positionOf(event));
  };
  element.ondblclick = event => zoom(2, positionOf(event));

  element.addEventListener("wheel", event => {
    event.preventDefault();
    hover(null);
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : LINE_PIXELS);
    zoom(2 ** (-pixels / PIXELS_TO_DOUBLE), positionOf(event));
  }, { passive: false });
}

function distance(one, other) {
  return Math.hypot(one.x - other.x, one.y - other.y);
}
