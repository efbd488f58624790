// Paints the map on its canvas. `dots` are {xs, ys, radius, visible}: the pixels of all, and the places in sight.

import { NO_CLASS } from "./colours.js";

const GROUND = "#f4f6f9";
const ROAD = "#c9d0da";
const PICKED_ROAD = "#8fb6e6";
const INK = "#16202c";
const ACCENT = "#1560bd";
const UNKNOWN = "#8b96a4";
const CROWD = 1500; // dots in sight, from which they are painted plainly, since round ones would be slow
const SHORTEST_LINK = 5; // pixels
const TANGLE = 2.5; // links to a sensor, from which they are painted as hairlines
const ARROW_FROM = 4; // radii: the length of a link that has room for an arrow

export function paint(context, { width, height }, dots, picture) {
  context.fillStyle = GROUND;
  context.fillRect(0, 0, width, height);
  const isCrowded = dots.visible.length > CROWD;
  const isTangled = picture.map.links.length / 2 > TANGLE * picture.map.placed.length;
  const links = linksInSight(picture.map.links, dots, width, height);
  const roadWidth = Math.max(1, 0.6 * dots.radius);
  if (isCrowded || isTangled) {
    paintLinks(context, links, dots, ROAD, 1 / devicePixelRatio);
  } else {
    paintLinks(context, links, dots, ROAD, roadWidth);
    paintArrows(context, links, dots, UNKNOWN);
  }
  const ofPicked = links.filter(ends => ends.includes(picture.picked));
  paintLinks(context, ofPicked, dots, PICKED_ROAD, isTangled ? 1.5 : roadWidth);
  paintArrows(context, ofPicked, dots, ACCENT);
  paintDots(context, dots, picture, isCrowded);
  if (!isCrowded) {
    for (const place of picture.ringed) ring(context, dots, place, dots.radius + 1.2, INK, 1.6);
  }
  if (picture.picked !== undefined) {
    ring(context, dots, picture.picked, dots.radius + 4, "#fff", 6);
    ring(context, dots, picture.picked, dots.radius + 4, ACCENT, 3);
  }
}

// As pairs of places. One that is too short to be seen between its dots is left out.
function linksInSight(links, { xs, ys, radius }, width, height) {
  const found = [];
  for (let at = 0; at < links.length; at += 2) {
    const from = links[at];
    const to = links[at + 1];
    const isOutside = Math.max(xs[from], xs[to]) < 0 || Math.min(xs[from], xs[to]) > width
      || Math.max(ys[from], ys[to]) < 0 || Math.min(ys[from], ys[to]) > height;
    if (!isOutside && Math.abs(xs[to] - xs[from]) + Math.abs(ys[to] - ys[from]) > 2 * radius + SHORTEST_LINK) found.push([from, to]);
  }
  return found;
}

// Many short paths are painted far quicker than one long one.
function paintLinks(context, links, { xs, ys }, colour, width) {
  context.strokeStyle = colour;
  context.lineWidth = width;
  for (const [from, to] of links) {
    context.beginPath();
    context.moveTo(xs[from], ys[from]);
    context.lineTo(xs[to], ys[to]);
    context.stroke();
  }
}

function paintArrows(context, links, { xs, ys, radius }, colour) {
  context.fillStyle = colour;
  for (const [from, to] of links) {
    const length = Math.hypot(xs[to] - xs[from], ys[to] - ys[from]);
    if (length < ARROW_FROM * radius) continue;
    const [x, y] = [(xs[from] + xs[to]) / 2, (ys[from] + ys[to]) / 2];
    const size = (0.55 * radius) / length;
    const [right, down] = [(xs[to] - xs[from]) * size, (ys[to] - ys[from]) * size];
    context.beginPath();
    context.moveTo(x + right, y + down);
    context.lineTo(x - right - down, y - down + right);
    context.lineTo(x - right + down, y - down - right);
    context.fill();
  }
}

// Where dots still overlap, the rarer colours lie on top: they are the news.
function paintDots(context, { xs, ys, radius, visible }, { classes, colours }, isCrowded) {
  const groups = new Map();
  for (const place of visible) {
    if (!groups.has(classes[place])) groups.set(classes[place], []);
    groups.get(classes[place]).push(place);
  }
  context.lineWidth = 1;
  for (const [kind, places] of [...groups].sort((one, other) => other[1].length - one[1].length)) {
    const isUnknown = kind === NO_CLASS;
    context.fillStyle = isUnknown ? (isCrowded ? ROAD : "#fff") : colours[kind];
    context.strokeStyle = isUnknown ? UNKNOWN : "#fff";
    for (const place of places) {
      if (isCrowded) {
        context.fillRect(Math.round(xs[place] - radius), Math.round(ys[place] - radius), Math.round(2 * radius), Math.round(2 * radius));
      } else {
        context.beginPath();
        context.arc(xs[place], ys[place], isUnknown ? radius - 0.5 : radius + 0.5, 0, 2 * Math.PI);
        context.fill();
        context.stroke();
      }
    }
  }
}

function ring(context, { xs, ys }, place, radius, colour, width) {
  context.strokeStyle = colour;
  context.lineWidth = width;
  context.beginPath();
  context.arc(xs[place], ys[place], radius, 0, 2 * Math.PI);
  context.stroke();
}
