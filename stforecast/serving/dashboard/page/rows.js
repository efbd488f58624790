// Lists of sensors, each of which can be picked.

import { make } from "./dom.js";
import { changeView, view } from "./view.js";

const MOST_ROWS = 200;

// Its `data-pick` is the sensor that a click on it picks.
export function pickButton(list, sensor, attributes, ...children) {
  const own = { type: "button", "data-pick": sensor, "data-key": `${list} ${sensor}`, "aria-current": sensor === view.sensor };
  return make("button", { ...own, ...attributes }, children);
}

export function sensorRow(list, { sensor, name, detail, rank, aside }) {
  return make("li", {}, pickButton(list, sensor, { class: "row" },
    rank && make("span", { class: "rank" }, String(rank)),
    make("span", { class: "what" }, make("b", {}, name), detail && make("small", {}, detail)),
    aside));
}

// The first `few` of the items, and a button for the rest. `describe` gives what `sensorRow` takes.
export function shortList(list, items, few, describe) {
  const isOpen = view.list === list;
  const isLong = items.length > few + 1; // the button takes a row's room
  const rows = items.slice(0, isOpen || !isLong ? MOST_ROWS : few).map((item, at) => sensorRow(list, describe(item, at)));
  const all = items.length > MOST_ROWS ? `Show the first ${MOST_ROWS}` : `Show all ${items.length}`;
  const toggle = make("button", { type: "button", class: "more", "data-key": list, "aria-expanded": isOpen }, isOpen ? "Show fewer" : all);
  toggle.onclick = () => changeView({ list: isOpen ? null : list });
  return [make("ol", { class: "rows" }, rows), isLong && toggle];
}
