// The slider through the recent past and the forecast, under bars of how many sensors are affected.

import { byId, fill, make, setText, styled } from "./dom.js";
import { duration, number } from "./format.js";
import { changeView, view } from "./view.js";

const BAR_WIDTH = 0.78; // of a step
const LEAST_TOP = 5; // sensors, so that a single one fills no bar

export function setUpTimeline() {
  byId("step").oninput = event => changeView({ step: event.target.valueAsNumber });
}

export function drawTimeline(moment) {
  const { now, labels, totals, conditions } = moment;
  const time = moment.timeAt(view.step);
  const last = labels.length - 1;
  const when = `${labels[time]}, ${fromNow((time - now) * moment.step_seconds)}`;
  const nowAt = `${(100 * now) / last}%`;

  const slider = byId("step");
  Object.assign(slider, { min: -now, max: last - now, value: time - now });
  slider.setAttribute("aria-valuetext", when);
  slider.style.setProperty("--now", nowAt);

  const counts = conditions.map(condition => `${number(Math.round(totals[condition][time]))} ${condition}`).join(", ");
  setText("shown-time", when);
  setText("shown-totals", time > now ? `forecast: about ${counts}` : counts);
  fill("bars", bars(moment, time));

  const backToNow = styled(make("button", { type: "button", "data-key": "now" }, "Now"), { left: nowAt });
  backToNow.onclick = () => changeView({ step: 0 });
  fill("ticks", make("span", {}, labels[0]), backToNow, make("span", {}, labels[last]));
}

function fromNow(seconds) {
  if (seconds === 0) return "now";
  return seconds > 0 ? `in ${duration(seconds)}` : `${duration(-seconds)} ago`;
}

// Those of several conditions stand on each other.
function bars({ now, times, totals, conditions }, shown) {
  const heights = times.map(() => 0);
  const rectangles = conditions.flatMap(condition => totals[condition].map((height, time) => {
    heights[time] += height;
    const kind = time === shown ? "shown" : time > now ? "ahead" : "";
    return make("rect", { class: `${condition} ${kind}`, x: time - BAR_WIDTH / 2, y: -heights[time], width: BAR_WIDTH, height });
  }));
  const top = Math.max(LEAST_TOP, ...heights);
  return make("svg", { viewBox: `0 ${-top} ${times.length - 1} ${top}`, preserveAspectRatio: "none", "aria-hidden": true }, rectangles);
}
