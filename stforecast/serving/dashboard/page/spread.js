// Keeps the dots from lying on each other. Each moves to its own side of the road, and on to the nearest free spot.

const GAP = 1; // pixels between dots
const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));
const SPIRAL_PITCH = 0.5; // radii
const TRIES_IN_ALL = 150000; // so a large network's dots may still overlap, until the map is zoomed
const MOST_TRIES = 1000; // for one dot

// Returns how far each dot lies from its true place, in pixels to the right and down, as pairs.
export function spread({ points, kerbs, placed }, scale, radius) {
  const apart = 2 * radius + GAP;
  const taken = new Spots(apart);
  const tries = Math.max(1, Math.min(MOST_TRIES, Math.floor(TRIES_IN_ALL / placed.length)));
  const spiral = Array.from({ length: tries }, (_, turn) => {
    const reach = SPIRAL_PITCH * radius * Math.sqrt(turn);
    return { x: reach * Math.cos(turn * GOLDEN_ANGLE), y: reach * Math.sin(turn * GOLDEN_ANGLE) };
  });
  const offsets = new Float32Array(points.length);
  for (const place of placed) {
    const side = { x: kerbs[2 * place] * (radius + GAP), y: -kerbs[2 * place + 1] * (radius + GAP) };
    const x = points[2 * place] * scale + side.x;
    const y = -points[2 * place + 1] * scale + side.y;
    const staysOnItsSide = move => move.x * side.x + move.y * side.y >= 0;
    const move = spiral.find(each => staysOnItsSide(each) && taken.isFree(x + each.x, y + each.y));
    if (move) taken.add(x + move.x, y + move.y);
    offsets[2 * place] = side.x + (move?.x ?? 0);
    offsets[2 * place + 1] = side.y + (move?.y ?? 0);
  }
  return offsets;
}

// Points in a grid of squares, so that only nine squares are searched for a neighbour.
class Spots {
  constructor(apart) {
    this.apart = apart;
    this.squares = new Map();
  }

  add(x, y) {
    const key = this.#key(x, y, 0, 0);
    if (!this.squares.has(key)) this.squares.set(key, []);
    this.squares.get(key).push({ x, y });
  }

  isFree(x, y) {
    for (const across of [0, -1, 1]) {
      for (const down of [0, -1, 1]) {
        const spots = this.squares.get(this.#key(x, y, across, down));
        if (spots?.some(spot => (spot.x - x) ** 2 + (spot.y - y) ** 2 < this.apart ** 2)) return false;
      }
    }
    return true;
  }

  // Small integers make quick keys. Squares far apart may share one, which only costs a comparison.
  #key(x, y, across, down) {
    return (((Math.floor(x / this.apart) + across) & 0x7fff) << 15) | ((Math.floor(y / this.apart) + down) & 0x7fff);
  }
}
