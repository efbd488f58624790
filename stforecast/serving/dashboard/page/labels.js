// Names on the map: of the picked and the most pressing sensors, and of all once few are in sight.

const FEW_IN_SIGHT = 60;
const HEIGHT = 18;
const PADDING = 5;
const DISTANCES = [6, 22, 42]; // from a dot's edge
const SIDES = [[1, 0], [-1, 0], [1, -1], [-1, -1], [1, 1], [-1, 1], [0, -1], [0, 1]];
const STYLES = {
  picked: { ground: "#1560bd", ink: "#fff" },
  pressing: { ground: "#16202c", ink: "#fff" },
  other: { ground: "#ffffffd9", ink: "#566374" },
};

export function paintLabels(context, { width, height }, dots, { map, picked, named }) {
  const { xs, ys, radius, visible } = dots;
  const boxes = [];
  context.font = `12px ${getComputedStyle(document.body).fontFamily}`;
  context.textBaseline = "middle";

  const isClear = box => box.x >= 0 && box.y >= 0 && box.x + box.width <= width && box.y + HEIGHT <= height
    && !boxes.some(other => overlap(box, other));
  const coversAny = (box, places) => places.some(place =>
    xs[place] + radius > box.x && xs[place] - radius < box.x + box.width && ys[place] + radius > box.y && ys[place] - radius < box.y + HEIGHT);

  const wanted = new Set([picked, ...named, ...(visible.length <= FEW_IN_SIGHT ? visible : [])]);
  for (const place of wanted) {
    if (!visible.includes(place)) continue;
    const kind = place === picked ? "picked" : named.includes(place) ? "pressing" : "other";
    const size = context.measureText(map.names[place]).width + 2 * PADDING;
    const distances = kind === "other" ? DISTANCES.slice(0, 1) : DISTANCES;
    const clear = distances.flatMap(distance => around(xs[place], ys[place], radius + distance, size)).filter(isClear);
    const reach = distances.at(-1) + 2 * radius + HEIGHT;
    const near = visible.filter(other => Math.abs(ys[other] - ys[place]) < reach && Math.abs(xs[other] - xs[place]) < reach + size);
    const box = clear.find(each => !coversAny(each, near)) ?? (kind === "picked" ? clear[0] : undefined);
    if (!box) continue;
    boxes.push(box);
    paintLabel(context, map.names[place], box, STYLES[kind], { x: xs[place], y: ys[place], radius });
  }
}

// A box on each side of a point. Its `anchor` is its nearest point to that.
function around(x, y, distance, width) {
  return SIDES.map(([right, down]) => {
    const reach = distance / Math.hypot(right, down);
    const anchor = { x: x + right * reach, y: y + down * reach };
    return { x: anchor.x + ((right - 1) * width) / 2, y: anchor.y + ((down - 1) * HEIGHT) / 2, width, anchor };
  });
}

function overlap(one, other) {
  return one.x < other.x + other.width + 2 && other.x < one.x + one.width + 2 && Math.abs(one.y - other.y) < HEIGHT + 2;
}

function paintLabel(context, text, box, { ground, ink }, dot) {
  const share = dot.radius / Math.hypot(box.anchor.x - dot.x, box.anchor.y - dot.y);
  context.fillStyle = context.strokeStyle = ground;
  context.lineWidth = 1;
  context.beginPath();
  context.moveTo(dot.x + (box.anchor.x - dot.x) * share, dot.y + (box.anchor.y - dot.y) * share);
  context.lineTo(box.anchor.x, box.anchor.y);
  context.stroke();
  context.beginPath();
  context.roundRect(box.x, box.y, box.width, HEIGHT, 3);
  context.fill();
  context.fillStyle = ink;
  context.fillText(text, box.x + PADDING, box.y + HEIGHT / 2 + 0.5);
}
