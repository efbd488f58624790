// One moment of the network, as the server's snapshot holds it. Everything on the page is drawn from one.
// A `time` is a place among its `times`, and a `place` is a sensor's among the map's.

const LENGTH_BYTES = 8; // a safetensors file begins with the length of its header

export class Moment {
  // The snapshot leaves out the map if it is that of the `earlier` moment.
  constructor(bytes, earlier) {
    const { content, arrays } = decode(bytes);
    Object.assign(this, content);
    this.arrays = arrays;
    this.map = content.map.sensors ? withGeometry(content.map, arrays) : earlier.map;
    this.size = this.map.sensors.length;
    this.conditions = Object.keys(content.totals ?? {});
    this.unit = content.outlook?.unit;
  }

  // `step` is from the present, and may come from the address.
  timeAt(step) {
    return Math.max(0, Math.min(this.now + Math.round(step), this.times.length - 1));
  }

  labelOf(timestamp) {
    return this.labels[this.times.indexOf(timestamp)];
  }

  // Each of the following gives a figure for every sensor, with NaN where it is unknown.

  values(time) {
    if (time > this.now) return this.forecast("median", time);
    return time === this.now ? this.#row("latest", 0) : this.readings(time);
  }

  readings(time) {
    return this.#row("readings", time);
  }

  forecast(quantile, time) {
    return this.#row(quantile, time - this.now - 1);
  }

  usual(time) {
    return this.#row("usual", time);
  }

  limits(condition, time) {
    const name = `limit_${condition}`;
    return this.#row(name, this.arrays[name].length === this.size ? 0 : time);
  }

  chances(condition, time) {
    return this.forecast(`chance_${condition}`, time);
  }

  // What a sensor sent that is not among its readings.
  leftOut(place) {
    const cells = this.arrays.left_out;
    const found = [];
    for (let at = 0; at < cells.length; at += 3) {
      if (cells[at + 1] === place) found.push({ time: cells[at], value: cells[at + 2] });
    }
    return found;
  }

  #row(name, row) {
    return this.arrays[name].subarray(row * this.size, (row + 1) * this.size);
  }
}

function decode(bytes) {
  const length = Number(new DataView(bytes).getBigUint64(0, true));
  const header = new TextDecoder().decode(new Uint8Array(bytes, LENGTH_BYTES, length));
  const { __metadata__: metadata, ...entries } = JSON.parse(header);
  const arrays = {};
  for (const [name, { data_offsets: [start, end] }] of Object.entries(entries)) {
    arrays[name] = new Float32Array(bytes, LENGTH_BYTES + length + start, (end - start) / Float32Array.BYTES_PER_ELEMENT);
  }
  return { content: JSON.parse(metadata.content), arrays };
}

// `points`, `kerbs` and `links` hold pairs, one after the other.
function withGeometry(map, { points, kerbs, links }) {
  const everywhere = [...map.sensors.keys()];
  return {
    ...map,
    points: points.slice(),
    kerbs: kerbs.slice(),
    links: Uint32Array.from(links),
    places: new Map(map.sensors.map((sensor, place) => [sensor, place])),
    placed: everywhere.filter(place => !Number.isNaN(points[2 * place])),
    unplaced: everywhere.filter(place => Number.isNaN(points[2 * place])),
  };
}
