// The panel of the picked sensor.

import { fanChart } from "./chart.js";
import { byId, fill, make, setText, table, withSmallUnit } from "./dom.js";
import { chance, number } from "./format.js";
import { changeView, view } from "./view.js";

let opener; // the key of the button that picked the sensor, or the id of whatever had the focus

export function setUpSensor() {
  byId("close").onclick = close;
  addEventListener("keydown", event => {
    if (event.key === "Escape" && view.sensor !== null) close();
  });
}

// For a pick from a list, whose result the keyboard would otherwise be far from.
export function openSensor(sensor) {
  opener = document.activeElement.dataset.key ?? document.activeElement.id;
  changeView({ sensor });
  byId("sensor-name").focus();
}

function close() {
  const hadFocus = byId("sensor").contains(document.activeElement);
  changeView({ sensor: null });
  if (!hadFocus) return;
  const button = [...document.querySelectorAll("[data-key]")].find(node => node.dataset.key === opener && node.offsetParent);
  (button ?? byId(opener) ?? byId("find")).focus({ preventScroll: true });
}

export function drawSensor(moment) {
  const place = moment.map.places.get(view.sensor);
  byId("sensor").hidden = place === undefined;
  if (place === undefined) return;
  const name = moment.map.names[place];
  const shown = moment.timeAt(view.step);
  const doubt = moment.doubts.find(each => each.place === place);
  const leftOut = moment.leftOut(place);
  const other = shown === moment.now ? moment.times.length - 1 : shown;

  setText("sensor-name", name);
  fill("figures",
    name !== view.sensor && make("p", { class: "note" }, `Sensor ${view.sensor}`),
    doubt && make("p", { class: "doubt" }, make("b", {}, "This detector is in doubt."), ` ${doubt.reason}.`),
    make("div", { class: "pair" }, [moment.now, other].sort((one, two) => one - two).map(time => figure(moment, place, time))));
  fill("chart", fanChart(moment, place, { shown, leftOut, width: byId("chart").clientWidth }));
  fill("chart-key", keyOf(moment, leftOut));
  fill("table", forecastTable(moment, place));
}

function figure(moment, place, time) {
  const value = moment.values(time)[place];
  const reading = make("b", {}, Number.isNaN(value) ? "No reading" : withSmallUnit(value, moment.unit));
  const chances = () => moment.conditions.map(each => `${chance(moment.chances(each, time)[place])} ${each}`).join(", ");
  const notes = time > moment.now ? [range(moment, place, time), chances()] : [`usually ${number(moment.usual(time)[place])}`];
  return make("div", {}, caption(moment, place, time), reading, notes.map(note => make("p", {}, note)));
}

// At the present, a reading of a few minutes ago may stand in.
function caption(moment, place, time) {
  if (time !== moment.now) return `At ${moment.labels[time]}`;
  const read = moment.labels.findLastIndex((_, past) => past <= time && !Number.isNaN(moment.readings(past)[place]));
  const standsIn = read < time && !Number.isNaN(moment.values(time)[place]);
  return standsIn ? `Last read, ${moment.labels[read]}` : `Now, ${moment.labels[time]}`;
}

function range(moment, place, time) {
  return ["lower", "upper"].map(bound => number(moment.forecast(bound, time)[place])).join(" to ");
}

function keyOf(moment, leftOut) {
  const key = (symbol, text, sign) => make("span", {}, make("i", { class: `symbol ${symbol}` }, sign), text);
  return [
    key("read", "readings"),
    key("median", "forecast"),
    key("inner", "50% range"),
    key("outer", "90% range"),
    key("usual", "usual"),
    key("limit", moment.run.is_speed ? "jam" : "unusual"),
    leftOut.length > 0 && key("left-out", "left out", "×"),
  ];
}

function forecastTable(moment, place) {
  const ahead = [...moment.times.keys()].slice(moment.now + 1);
  const titles = moment.conditions.map(condition => condition[0].toUpperCase() + condition.slice(1));
  return table(["Time", moment.unit ?? "Forecast", "90% range", ...titles], ahead.map(time => [
    moment.labels[time],
    number(moment.values(time)[place]),
    range(moment, place, time),
    ...moment.conditions.map(condition => chance(moment.chances(condition, time)[place])),
  ]));
}
