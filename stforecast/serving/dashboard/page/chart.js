// The fan chart of one sensor. Readings that were left out are marked at its edge, and do not set its scale.

import { make } from "./dom.js";
import { precise, roundUp } from "./format.js";

const HEIGHT = 180;
const MARGIN = { top: 22, right: 17, bottom: 20, left: 38 };
const LEVELS = 5; // on the vertical axis, at most
const CHARACTER_WIDTH = 6.2; // of the axes' labels, in pixels

export function fanChart(moment, place, { shown, leftOut, width }) {
  const { now, labels } = moment;
  const all = [...labels.keys()];
  const ahead = all.slice(now + 1);
  const line = (times, figuresAt) => times.map(time => ({ time, value: figuresAt(time)[place] }));
  const readings = line(all.slice(0, now + 1), time => moment.readings(time));
  const usual = line(all, time => moment.usual(time));
  const limits = moment.conditions.map(condition => line(all, time => moment.limits(condition, time)));
  // The fan opens from the present reading. Without one, a horizon of one step would have no width.
  const quantile = name => {
    const points = line(ahead, time => moment.forecast(name, time));
    return [Number.isNaN(readings[now].value) ? { time: now + 0.5, value: points[0].value } : readings[now], ...points];
  };

  const levels = levelsFor([...readings, ...usual, ...quantile("lower"), ...quantile("upper")].map(point => point.value));
  const [low, high] = [levels[0], levels.at(-1)];
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, HEIGHT - MARGIN.bottom];
  const x = time => left + (time / all.at(-1)) * (right - left);
  const y = value => bottom - ((value - low) / (high - low)) * (bottom - top);
  const isOnScale = point => point?.value >= low && point.value <= high;

  // A gap breaks a line, and a lone point shows as a dot.
  function stroke(kind, points) {
    const moves = points.map((point, at) =>
      isOnScale(point) ? `${isOnScale(points[at - 1]) ? "L" : "M"}${x(point.time)},${y(point.value)}h0` : "");
    return make("path", { class: kind, d: moves.join("") });
  }

  function band(kind, lower, upper) {
    const outline = [...quantile(lower), ...quantile(upper).reverse()];
    return make("path", { class: kind, d: `M${outline.map(point => `${x(point.time)},${y(point.value)}`).join("L")}Z` });
  }

  function mark({ time, value }, at) {
    const height = Math.max(top, Math.min(y(value), bottom));
    const isNamed = at === leftOut.length - 1 && !isOnScale({ value });
    return [
      make("text", { class: "left-out", x: x(time), y: height + 4, "text-anchor": "middle" }, "×"),
      isNamed && make("text", { class: "left-out", x: x(time), y: height - 8, "text-anchor": "middle" }, precise(value)),
    ];
  }

  const marked = { time: shown, value: moment.values(shown)[place] };
  return make("svg", { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": `Readings and forecast of ${moment.map.names[place]}` },
    band("outer", "lower", "upper"),
    band("inner", "inner_lower", "inner_upper"),
    levels.map(level => [
      make("line", { x1: left, x2: right, y1: y(level), y2: y(level) }),
      make("text", { class: "level", x: left - 6, y: y(level) + 4, "text-anchor": "end" }, precise(level)),
    ]),
    moment.unit && make("text", { x: 0, y: 9 }, moment.unit),
    ticksFor(labels, now, x, width).map(time =>
      make("text", { x: x(time), y: HEIGHT - 4, "text-anchor": "middle" }, time === now ? "now" : labels[time])),
    make("line", { class: "now", x1: x(now), x2: x(now), y1: top, y2: bottom }),
    stroke("usual", usual),
    limits.map(points => stroke("limit", points)),
    stroke("median", quantile("median")),
    stroke("read", readings),
    leftOut.map(mark),
    isOnScale(marked) && make("circle", { cx: x(marked.time), cy: y(marked.value), r: 4 }));
}

// Round figures that take in the values, and zero.
function levelsFor(values) {
  const known = values.filter(Number.isFinite);
  const [least, most] = [Math.min(0, ...known), Math.max(0, ...known)];
  const gap = roundUp((most - least || 1) / LEVELS);
  const first = Math.floor(least / gap);
  const count = Math.max(Math.ceil(most / gap) - first, 1) + 1;
  return Array.from({ length: count }, (_, at) => (first + at) * gap);
}

// Evenly spaced about the present, as many as fit.
function ticksFor(labels, now, x, width) {
  const room = CHARACTER_WIDTH * Math.max(...labels.map(label => label.length));
  const least = (room + 14) / (x(1) - x(0));
  const every = [1, 2, 3, 4, 6, 12, 24].find(steps => steps >= least) ?? Math.ceil(least);
  return [...labels.keys()].filter(time => (time - now) % every === 0 && x(time) + room / 2 <= width);
}
