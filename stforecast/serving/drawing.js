// The dashboard's figures. Text enters the page only as text nodes and attributes, never as markup.

const SVG = new Set(["svg", "circle", "path", "line", "text", "title"]);
const MOST_DOTS = 10000;
// From light traffic to heavy. It darkens steadily, so it needs no sense of colour.
const RAMP = [[255, 247, 214], [254, 204, 92], [248, 135, 58], [208, 40, 36], [103, 0, 38]];
export const GRADIENT = `linear-gradient(to right, ${RAMP.map(each => `rgb(${each})`)})`;

export function make(tag, attributes = {}, ...children) {
  const node = SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) node.append(child);
  return node;
}

export function table(name, headings, rows, kind = "") {
  const row = (tag, cells) => make("tr", {}, cells.map(cell => make(tag, {}, cell)));
  const body = make("tbody", {}, rows.map(cells => row("td", cells)));
  const frame = { class: "scroll", tabindex: 0, role: "region", "aria-label": name, "data-key": name };
  return make("div", frame, make("table", { class: kind }, make("thead", {}, row("th", headings)), body));
}

export const number = value =>
  value == null ? "n/a" : value.toLocaleString("en", { maximumSignificantDigits: Math.abs(value) < 1000 ? 3 : 4 });
export const percent = share =>
  share == null ? "n/a" : share > 0 && share < 0.005 ? "<1%" : share > 0.995 && share < 1 ? ">99%" : `${Math.round(100 * share)}%`;
// Times are shown as the server writes them, on the road's clock and not the viewer's.
export const moment = stamp => stamp.slice(0, 19).replace("T", " ").replace(/:00$/, "");
export const extent = values => values.reduce(([low, high], it) => [Math.min(low, it), Math.max(high, it)], [Infinity, -Infinity]);

export function duration(seconds) {
  const [size, unit] = seconds >= 172800 ? [86400, "days"] : seconds >= 7200 ? [3600, "hours"] : seconds >= 60 ? [60, "min"] : [1, "s"];
  return `${number(seconds / size)} ${unit}`;
}

function colour(share) {
  const at = Math.max(0, Math.min(1, share || 0)) * (RAMP.length - 1), left = Math.min(Math.floor(at), RAMP.length - 2);
  return `rgb(${RAMP[left].map((part, i) => Math.round(part + (at - left) * (RAMP[left + 1][i] - part)))})`;
}

// A mark is {place, name, text, heat, status, chosen, point}: `heat` is from 0 to 1, and `point` is [north, east].
const option = mark => ({
  id: `mark-${mark.place}`, role: "option", "aria-selected": mark.chosen, "data-place": mark.place,
  "aria-label": `${mark.name}: ${mark.text}, ${mark.status}`, class: mark.status === "ok" ? "" : "doubted",
});

export function tiles(marks) {
  return make("div", { class: "tiles", tabindex: -1, "data-key": "tiles" }, marks.map(mark => {
    const tile = make("div", { ...option(mark), title: mark.name }, make("span", {}, mark.name), make("b", {}, mark.text));
    Object.assign(tile.style, { background: colour(mark.heat), color: mark.heat > 0.66 ? "#fff" : "#000" });
    return tile;
  }));
}

export function map(marks, width) {
  const height = Math.min(380, Math.round(0.85 * width)), margin = 16;
  const squeeze = Math.cos((marks[0].point[0] * Math.PI) / 180), first = marks[0].point[1];
  const xs = marks.map(mark => ((mark.point[1] - first + 540) % 360) * squeeze), ys = marks.map(mark => -mark.point[0]);
  const [left, right] = extent(xs), [top, bottom] = extent(ys);
  const scale = Math.min((width - 2 * margin) / (right - left || 1e-9), (height - 2 * margin) / (bottom - top || 1e-9));
  const radius = Math.max(2, Math.min(10, Math.sqrt((width * height) / marks.length) / 5.5));
  let dots = marks.map((mark, i) => ({
    mark, cx: width / 2 + (xs[i] - (left + right) / 2) * scale, cy: height / 2 + (ys[i] - (top + bottom) / 2) * scale,
  }));
  dots.sort((a, b) => a.mark.chosen - b.mark.chosen || a.mark.heat - b.mark.heat); // the worst lie on top
  if (dots.length > MOST_DOTS) { // those that others would cover are left out
    const area = ({ cx, cy }) => `${Math.round(cx / radius / 2)} ${Math.round(cy / radius / 2)}`;
    const upper = new Map(dots.map(dot => [area(dot), dot]));
    dots = dots.filter(dot => upper.get(area(dot)) === dot);
  }
  return make("svg", { class: "map", height, role: "presentation" },
    dots.map(({ mark, cx, cy }) => make("circle", { ...option(mark), cx, cy, r: radius, fill: colour(mark.heat) },
      make("title", {}, `${mark.name}: ${mark.text}`))),
    dots.filter(dot => dot.mark.chosen).map(({ cx, cy }) => make("circle", { class: "chosen", cx, cy, r: radius + 4 })));
}

// `past` is [{step, value}] with steps up to 0, and `rows` are those of /forecast.
export function fan(past, rows, { width, back, step, limit, label, days, timeOf }) {
  const height = width < 450 ? 230 : 320, left = 46, bottom = height - 24, ahead = rows.length;
  const values = [...past.map(it => it.value), ...rows.flatMap(row => [row.lower, row.upper])];
  const [least, most] = extent([0, ...values]), rough = (most - least || 1) / 5, power = 10 ** Math.floor(Math.log10(rough));
  const gap = power * [1, 2, 5, 10].find(each => each * power >= rough);
  const low = Math.floor(least / gap), high = Math.max(Math.ceil(most / gap), low + 1);
  const x = at => left + ((at + back) / (back + ahead)) * (width - left - (days >= 1 ? 34 : 22));
  const y = value => bottom - ((value / gap - low) / (high - low)) * (bottom - 10);
  const last = past.filter(it => it.step === 0).map(it => `${x(0)},${y(it.value)}`);
  const points = name => [...(last.length ? last : [`${x(0.5)},${y(rows[0][name])}`]), ...rows.map(row => `${x(row.step)},${y(row[name])}`)];
  const band = (name, lower, upper) => make("path", { class: name, d: `M${[...points(lower), ...points(upper).reverse()].join("L")}Z` });
  const across = (name, value) => make("line", { class: name, x1: left, x2: x(ahead), y1: y(value), y2: y(value) });
  const levels = Array.from({ length: high - low + 1 }, (_, i) => (low + i) * gap);
  const every = Math.ceil((back + ahead) / Math.floor(width / 85));
  const ticks = Array.from({ length: back + ahead + 1 }, (_, i) => i - back).filter(at => at % every === 0);
  const weekday = stamp => new Date(stamp.slice(0, 10)).toLocaleDateString("en", { weekday: "short", timeZone: "UTC" });
  const tick = stamp => (days > 4 ? stamp.slice(5, 10) : `${days >= 1 ? weekday(stamp) : ""} ${stamp.slice(11, 16)}`);
  const line = past.map((it, i) => `${past[i - 1]?.step === it.step - 1 ? "L" : "M"}${x(it.step)},${y(it.value)}h0`).join("");
  return make("svg", { height, role: "img", "aria-label": label },
    band("outer", "lower", "upper"), band("inner", "q0.25", "q0.75"),
    levels.flatMap(value => [across("grid", value), make("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, number(value))]),
    ticks.map(at => make("text", { x: x(at), y: height - 6, "text-anchor": "middle" }, tick(timeOf(at)))),
    limit > low * gap && limit < high * gap ? across("mark", limit) : [],
    make("line", { class: "grid", x1: x(0), x2: x(0), y1: 10, y2: bottom }),
    make("path", { class: "read", d: line }), make("path", { class: "median", d: `M${points("forecast").join("L")}` }),
    make("circle", { class: "median", cx: x(step), cy: y(rows[step - 1].forecast), r: 5 }));
}
