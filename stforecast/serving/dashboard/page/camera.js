// Which part of the network the map shows: from metres to pixels and back.

import { changeView, view } from "./view.js";

const SIDE_MARGIN = 0.075; // of the width, beside the whole network
const END_MARGIN = 40; // pixels above it and below
const LEAST_SPAN = 200; // metres, for sensors that are all in one place
const CLOSEST = 8; // pixels to a metre

export class Camera {
  constructor({ points, placed }, width, height) {
    const [west, east] = extent(placed.map(place => points[2 * place]));
    const [south, north] = extent(placed.map(place => points[2 * place + 1]));
    Object.assign(this, { width, height });
    this.middle = { east: (west + east) / 2, north: (south + north) / 2 };
    this.span = { east: Math.max(east - west, LEAST_SPAN), north: Math.max(north - south, LEAST_SPAN) };
    this.fit = Math.min((width * (1 - 2 * SIDE_MARGIN)) / this.span.east, (height - 2 * END_MARGIN) / this.span.north);
  }

  get zoom() {
    return this.#allowed(view.zoom);
  }

  // Pixels to a metre.
  get scale() {
    return this.fit * this.zoom;
  }

  // The pixel at which the metres 0, 0 lie.
  get origin() {
    return {
      x: this.width / 2 - (this.middle.east + view.east) * this.scale,
      y: this.height / 2 + (this.middle.north + view.north) * this.scale,
    };
  }

  // In pixels. The middle of the map stays within the network.
  pan(right, down) {
    this.#moveTo(this.zoom, view.east - right / this.scale, view.north + down / this.scale);
  }

  // Whatever lies at the pixel stays there.
  zoomBy(factor, x = this.width / 2, y = this.height / 2) {
    const zoom = this.#allowed(this.zoom * factor);
    const shift = 1 / this.scale - 1 / (this.fit * zoom);
    if (zoom === 1) this.showAll();
    else this.#moveTo(zoom, view.east + (x - this.width / 2) * shift, view.north - (y - this.height / 2) * shift);
  }

  showAll() {
    changeView({ zoom: 1, east: 0, north: 0 });
  }

  #allowed(zoom) {
    return Math.max(1, Math.min(zoom, CLOSEST / this.fit));
  }

  #moveTo(zoom, east, north) {
    const within = (metres, span) => Math.max(-span / 2, Math.min(metres, span / 2));
    changeView({ zoom, east: within(east, this.span.east), north: within(north, this.span.north) });
  }
}

function extent(values) {
  return [values.reduce((low, each) => Math.min(low, each)), values.reduce((high, each) => Math.max(high, each))];
}
