// The map: where its dots lie on the canvas, and picking them by pointer and by key.

import { Camera } from "./camera.js";
import { byId, fill, make, setText, styled } from "./dom.js";
import { precise, roundUp } from "./format.js";
import { watchGestures } from "./gestures.js";
import { paintLabels } from "./labels.js";
import { paint } from "./paint.js";
import { spread } from "./spread.js";
import { changeView, onView } from "./view.js";

const RADII = { least: 1, most: 7 };
const RADIUS_SHARE = 0.115; // of the side of the square that each dot would have, were they spread evenly
const SETTLE_MS = 150; // after a zoom, until the dots are spread anew
const REACH = { hover: 6, tap: 18 }; // pixels beyond a dot's edge
const ZOOM_STEP = 1.6;
const PAN_STEP = 60;
const EDGE = 24; // pixels, within which a picked sensor is brought to the middle
const SCALE_BAR = 50; // pixels, at least
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const canvas = byId("map");
let picture; // what `showOnMap` was last given
let camera;
let layout; // {scale, offsets}: the dots as they were last spread
let frame, settling;

// {xs, ys, radius, visible}, as they were last painted.
export let dots;

export function setUpMap() {
  new ResizeObserver(() => picture && refit()).observe(canvas);
  onView(["zoom", "east", "north"], () => {
    frame ??= requestAnimationFrame(draw);
  });
  watchGestures(canvas, {
    pan: (right, down) => camera.pan(right, down),
    zoom: (factor, { x, y }) => camera.zoomBy(factor, x, y),
    tap: point => pick(nearest(point, REACH.tap)),
    hover: drawTip,
  });
  canvas.onkeydown = onKey;
  byId("zoom-in").onclick = () => zoomAboutPicked(ZOOM_STEP);
  byId("zoom-out").onclick = () => zoomAboutPicked(1 / ZOOM_STEP);
  byId("zoom-fit").onclick = () => camera.showAll();
}

// The picture is {map, classes, colours, ringed, named, picked, describe}, with each sensor given by its place.
export function showOnMap(next) {
  const before = picture;
  picture = next;
  drawTip(null);
  if (next.map !== before?.map) return refit();
  if (camera && next.picked !== before.picked) bringIntoSight(next.picked);
  frame ??= requestAnimationFrame(draw);
}

function refit() {
  const { clientWidth: width, clientHeight: height } = canvas;
  camera = width && picture.map.placed.length ? new Camera(picture.map, width, height) : undefined;
  layout = undefined;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  draw();
}

function draw() {
  cancelAnimationFrame(frame);
  frame = undefined;
  if (!camera) return;
  dots = placeDots();
  const context = canvas.getContext("2d", { alpha: false });
  context.setTransform(canvas.width / camera.width, 0, 0, canvas.height / camera.height, 0, 0);
  paint(context, camera, dots, picture);
  paintLabels(context, camera, dots, picture);
  canvas.classList.toggle("zoomed", camera.zoom > 1);
  drawScale();
}

function placeDots() {
  const { points, placed, sensors } = picture.map;
  const { width, height, zoom, scale, origin } = camera;
  const room = Math.sqrt((width * height * zoom) / placed.length);
  const radius = Math.max(RADII.least, Math.min(RADIUS_SHARE * room, RADII.most));
  layout ??= { scale, offsets: spread(picture.map, scale, radius) };
  clearTimeout(settling);
  if (layout.scale !== scale) settling = setTimeout(spreadAnew, SETTLE_MS);

  const xs = new Float32Array(sensors.length).fill(NaN);
  const ys = new Float32Array(sensors.length).fill(NaN);
  for (const place of placed) {
    xs[place] = origin.x + points[2 * place] * scale + layout.offsets[2 * place];
    ys[place] = origin.y - points[2 * place + 1] * scale + layout.offsets[2 * place + 1];
  }
  const visible = placed.filter(place => xs[place] > -radius && xs[place] < width + radius && ys[place] > -radius && ys[place] < height + radius);
  return { xs, ys, radius, visible };
}

function spreadAnew() {
  layout = undefined;
  draw();
}

function drawScale() {
  const metres = roundUp(SCALE_BAR / camera.scale);
  setText("scale", metres >= 1000 ? `${precise(metres / 1000)} km` : `${precise(metres)} m`);
  styled(byId("scale"), { width: `${metres * camera.scale}px` });
}

function drawTip(point) {
  const place = point ? nearest(point, REACH.hover) : undefined;
  const tip = byId("tip");
  tip.hidden = place === undefined;
  canvas.classList.toggle("pointing", !tip.hidden);
  if (tip.hidden) return;
  fill("tip", make("b", {}, picture.map.names[place]), picture.describe(place));
  const left = Math.max(0, Math.min(point.x - tip.offsetWidth / 2, camera.width - tip.offsetWidth));
  const above = point.y - tip.offsetHeight - 14;
  styled(tip, { left: `${left}px`, top: `${above >= 0 ? above : point.y + 20}px` });
}

function pick(place) {
  if (place === undefined) return;
  changeView({ sensor: picture.map.sensors[place] });
  byId("map-frame").scrollIntoView({ block: "nearest" }); // on a phone, the sensor's panel would cover it
}

function bringIntoSight(place) {
  const [x, y] = [dots.xs[place], dots.ys[place]];
  const isOutside = x < EDGE || x > camera.width - EDGE || y < EDGE || y > camera.height - EDGE;
  if (isOutside && camera.zoom > 1) camera.pan(camera.width / 2 - x, camera.height / 2 - y);
}

// Of the `places`, the one whose offset from the point has the least finite `cost`.
function cheapest(places, { x, y }, cost) {
  let best;
  let least = Infinity;
  for (const place of places) {
    const own = cost(dots.xs[place] - x, dots.ys[place] - y);
    if (own < least) [best, least] = [place, own];
  }
  return best;
}

function nearest(point, reach) {
  return cheapest(dots.visible, point, (right, down) => {
    const distance = Math.hypot(right, down);
    return distance <= dots.radius + reach ? distance : Infinity;
  });
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key in ARROWS) {
    const [right, down] = ARROWS[event.key];
    if (event.shiftKey) camera.pan(-right * PAN_STEP, -down * PAN_STEP);
    else pick(nextTowards(right, down));
  } else if (event.key === "+" || event.key === "=") {
    zoomAboutPicked(ZOOM_STEP);
  } else if (event.key === "-") {
    zoomAboutPicked(1 / ZOOM_STEP);
  } else if (event.key === "0") {
    camera.showAll();
  } else {
    return;
  }
  event.preventDefault();
}

function zoomAboutPicked(factor) {
  if (dots.visible.includes(picture.picked)) camera.zoomBy(factor, dots.xs[picture.picked], dots.ys[picture.picked]);
  else camera.zoomBy(factor);
}

// From the picked sensor. With none on the map, it is the one nearest to the middle.
function nextTowards(right, down) {
  const from = { x: dots.xs[picture.picked], y: dots.ys[picture.picked] };
  if (!Number.isFinite(from.x)) return cheapest(picture.map.placed, { x: camera.width / 2, y: camera.height / 2 }, Math.hypot);
  return cheapest(picture.map.placed, from, (x, y) => {
    const along = x * right + y * down;
    return along > 0.5 ? along + 2 * Math.abs(x * down - y * right) : Infinity;
  });
}
