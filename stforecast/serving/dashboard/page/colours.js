// The ways to colour the sensors. A scale has a colour for each class, and the `bounds` between its classes.
// Its `figures` at a time are what the bounds apply to. The bounds are fixed, so a colour keeps its meaning.

import { roundUp } from "./format.js";

// Lightness and blueness change along each, so none rests on telling red from green.
const SLOW_TO_FAST = ["#5c0a23", "#b3152a", "#e8552b", "#f6a63a", "#c9d868", "#45b09a"];
const LOW_TO_HIGH = ["#c3cedb", "#f8dc8a", "#f6a63a", "#e8552b", "#b3152a", "#5c0a23"];
const QUIET_TO_BUSY = ["#22589e", "#8fbbe8", "#a3aebb", "#f6a63a", "#b3152a"];
const CHANCES = [10, 30, 50, 70, 90];
export const NO_CLASS = 255;

// By their names in the address. The first is the default.
export function scalesOf(moment) {
  const unit = moment.unit ? ` (${moment.unit})` : "";
  const peak = moment.run.usual_peak > 0 ? moment.run.usual_peak : 1;
  const figures = time => moment.values(time);
  if (moment.run.is_speed) {
    const bounds = speedBounds(peak);
    return {
      reading: { name: "Speed", title: `Speed${unit}`, colours: SLOW_TO_FAST.slice(-bounds.length - 1), bounds, figures },
      chance: chanceScale(moment, "jammed", "Chance of a jam"),
    };
  }
  const name = moment.run.is_count ? "Count" : "Reading";
  return {
    usual: {
      name: "Against the usual",
      title: "Against the usual",
      colours: QUIET_TO_BUSY,
      bounds: [-1, -0.5, 0.5, 1],
      words: ["quiet", "", "usual", "", "busy"],
      figures: time => towardsLimits(moment, time),
    },
    reading: { name, title: `${name}${unit}`, colours: LOW_TO_HIGH, bounds: countBounds(peak), figures },
    chance: chanceScale(moment, "busy", "Chance it is busy"),
  };
}

// The class of each sensor. A forecast that follows no reading must not pass for news of the road.
export function classesAt(moment, scale, time) {
  const figures = scale.figures(time);
  const readings = moment.values(Math.min(time, moment.now));
  const classes = new Uint8Array(figures.length);
  figures.forEach((figure, place) => {
    let found = 0;
    while (figure >= scale.bounds[found]) found += 1;
    classes[place] = Number.isNaN(figure) || Number.isNaN(readings[place]) ? NO_CLASS : found;
  });
  return classes;
}

// The last lies a little under the free flow.
function speedBounds(peak) {
  const gap = roundUp(peak / 8);
  const last = Math.floor((0.9 * peak) / gap);
  return [4, 3, 2, 1, 0].map(back => (last - back) * gap).filter(bound => bound > 0);
}

// Counts differ by orders of magnitude, so each bound is about half of the next.
function countBounds(peak) {
  const bounds = [roundUp(peak / 3)];
  while (bounds.length < LOW_TO_HIGH.length - 1) bounds.unshift(roundUp(bounds[0] / 2.6));
  return bounds;
}

// What has happened has a chance of 0 or 100.
function chanceScale(moment, condition, name) {
  function figures(time) {
    if (time > moment.now) return moment.chances(condition, time).map(share => 100 * share);
    const limits = moment.limits(condition, time);
    return moment.values(time).map((value, place) => {
      const excess = condition === "busy" ? value - limits[place] : limits[place] - value;
      return Number.isNaN(excess) ? NaN : 100 * (excess > 0);
    });
  }
  return { name, title: `${name} (%)`, colours: LOW_TO_HIGH, bounds: CHANCES, figures };
}

// -1 at the limit of being quiet, 0 at the usual reading, and 1 at the limit of being busy.
function towardsLimits(moment, time) {
  const usual = moment.usual(time);
  const quiet = moment.limits("quiet", time);
  const busy = moment.limits("busy", time);
  return moment.values(time).map((value, place) => {
    if (value > busy[place]) return 1;
    const limit = value > usual[place] ? busy[place] : quiet[place];
    return value === usual[place] ? 0 : (value - usual[place]) / Math.abs(limit - usual[place]);
  });
}
