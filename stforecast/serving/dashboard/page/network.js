// The panel of the whole network at one time: its controls, the map, sensors without a place, and the legend.

import { NO_CLASS, classesAt, scalesOf } from "./colours.js";
import { byId, fill, make, setText, styled } from "./dom.js";
import { chance, counted, precise, withUnit } from "./format.js";
import { showOnMap } from "./map.js";
import { pickButton } from "./rows.js";
import { changeView, view } from "./view.js";

const MOST_TILES = 200;
const NAMED = 3; // of the most pressing list, on the map
const RINGED = { about_to_jam: "about to jam", turning_busy: "about to turn busy" };

export function setUpNetwork() {
  byId("channel").onchange = event => changeView({ channel: event.target.value, limit: null, colour: null });
  byId("colour").onchange = event => changeView({ colour: event.target.value });
  byId("limit").onchange = event => changeView({ limit: event.target.value === "" ? null : event.target.valueAsNumber });
}

export function drawControls(moment) {
  const { channels, channel, is_speed: isSpeed } = moment.run;
  const scales = scalesOf(moment);
  byId("channel").hidden = channels.length < 2;
  setOptions("channel", channels.map(name => [name, name]), channel);
  setOptions("colour", Object.entries(scales).map(([key, scale]) => [key, scale.name]), chosenScale(scales));
  setText("limit-name", isSpeed ? "Jam under" : "Busy over");
  setText("limit-unit", moment.unit ?? "");
  if (document.activeElement !== byId("limit")) byId("limit").value = moment.limit ?? "";
  drawLegend(scales[chosenScale(scales)], ringedList(moment));
}

export function drawNetwork(moment) {
  const { map, outlook } = moment;
  const scales = scalesOf(moment);
  const scale = scales[chosenScale(scales)];
  const time = moment.timeAt(view.step);
  const classes = classesAt(moment, scale, time);
  const placesOf = rows => rows.map(row => map.places.get(row.sensor));
  const describe = place => inWords(moment, time, place);

  byId("map-frame").hidden = !map.placed.length;
  showOnMap({
    map,
    classes,
    colours: scale.colours,
    ringed: placesOf(outlook.lists[ringedList(moment)]),
    named: placesOf((Object.values(outlook.lists).find(rows => rows.length) ?? []).slice(0, NAMED)),
    picked: map.places.get(view.sensor),
    describe,
  });
  drawTiles(map, place => (classes[place] === NO_CLASS ? "#fff" : scale.colours[classes[place]]), describe);
}

function chosenScale(scales) {
  return Object.hasOwn(scales, view.colour) ? view.colour : Object.keys(scales)[0];
}

function ringedList(moment) {
  return Object.keys(RINGED).find(list => list in moment.outlook.lists);
}

function inWords(moment, time, place) {
  const value = moment.values(time)[place];
  if (Number.isNaN(moment.values(Math.min(time, moment.now))[place])) return "no reading";
  if (time <= moment.now) return withUnit(value, moment.unit);
  const [condition] = moment.conditions;
  return `${withUnit(value, moment.unit)} · ${chance(moment.chances(condition, time)[place])} ${condition}`;
}

// An open list must stay open while the feed moves on.
function setOptions(id, options, chosen) {
  const select = byId(id);
  const present = [...select.options].map(option => [option.value, option.textContent]);
  if (JSON.stringify(present) !== JSON.stringify(options)) {
    fill(id, options.map(([value, text]) => make("option", { value }, text)));
  }
  if (select.value !== chosen) select.value = chosen;
}

function drawLegend({ title, colours, bounds, words }, ringed) {
  const classes = colours.map((colour, at) => {
    const label = words ? make("em", {}, words[at]) : at < bounds.length && make("em", { class: "bound" }, precise(bounds[at]));
    return styled(make("span", {}, label), { borderColor: colour });
  });
  const key = (symbol, text) => make("span", {}, make("i", { class: `symbol ${symbol}` }), text);
  fill("legend", make("b", {}, title), make("div", { class: "ramp" }, classes), key("ring", RINGED[ringed]), key("unknown", "no reading"));
}

function drawTiles({ sensors, names, placed, unplaced }, colourOf, describe) {
  if (!unplaced.length) return fill("unplaced");
  const tiles = unplaced.slice(0, MOST_TILES).map(place => {
    const tile = pickButton("tiles", sensors[place], {}, names[place], make("b", {}, describe(place)));
    return styled(tile, { borderLeftColor: colourOf(place) });
  });
  const why = placed.length ? `No coordinates for ${counted(unplaced.length, "sensor")}.` : "There is no map, since the run has no coordinates.";
  const more = unplaced.length > MOST_TILES ? ` These are the first ${MOST_TILES}; find others by name.` : "";
  fill("unplaced", make("p", { class: "note" }, why, more), make("div", { class: "tiles" }, tiles));
}
