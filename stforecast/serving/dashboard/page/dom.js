// Building the page. Text enters it only as text nodes and attributes, never as markup.

import { number } from "./format.js";

const SVG_TAGS = new Set(["svg", "circle", "line", "path", "rect", "text"]);

export const byId = id => document.getElementById(id);

// Children that are false or null are left out.
export function make(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...present(children));
  return node;
}

// The server's content security policy allows no style attributes.
export function styled(node, style) {
  Object.assign(node.style, style);
  return node;
}

// Replaces what an element holds. The focus stays with whatever has the same `data-key`.
export function fill(id, ...children) {
  const parent = byId(id);
  const key = parent.contains(document.activeElement) ? document.activeElement.dataset.key : undefined;
  parent.replaceChildren(...present(children));
  if (key === undefined) return;
  const successor = [...parent.querySelectorAll("[data-key]")].find(node => node.dataset.key === key);
  successor?.focus({ preventScroll: true });
}

// So that a screen reader does not say the same again.
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

export function table(headings, rows) {
  const row = (tag, cells) => make("tr", {}, cells.map(cell => make(tag, {}, cell)));
  return make("table", {}, make("thead", {}, row("th", headings)), make("tbody", {}, rows.map(cells => row("td", cells))));
}

// The unit of a count is long, so it may go on a line of its own.
export function withSmallUnit(value, unit) {
  return [number(value), unit && [" ", make("span", { class: "unit" }, unit)]];
}

function present(children) {
  return children.flat(Infinity).filter(child => child !== false && child != null);
}
