// Asks the server's own routes, and fills the page.
import { GRADIENT, duration, fan, make, map, moment, number, percent, table, tiles } from "./drawing.js";

const POLL_MS = 1000, REPORT_MS = 10000, MOST_TILES = 300, MOST_ROWS = 50;
const NAMES = { model: "Model", last_value: "Last reading", historical_average: "Usual for the time", week_ago: "A week ago" };
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const $ = id => document.getElementById(id);
let run, feed, drawn, reported, reportedAt = 0, turn = 0;

async function get(path, query = {}) {
  // An address may carry a user and password, which `fetch` refuses.
  const answer = await fetch(new URL(`${path}?${new URLSearchParams(query)}`, location.origin + location.pathname));
  if (!answer.ok) throw new Error((await answer.json()).detail);
  return answer.json();
}

// Replaces a part of the page, and keeps the focus and the scrolling within it.
function fill(id, ...children) {
  const keyed = () => [...$(id).querySelectorAll("[data-key]")];
  const before = new Map(keyed().map(it => [it.dataset.key, [it.scrollLeft, it.scrollTop, it === document.activeElement]]));
  $(id).replaceChildren(...children.flat());
  for (const it of keyed()) {
    const [left, top, focused] = before.get(it.dataset.key) ?? [0, 0, false];
    it.scrollTo(left, top);
    if (focused) it.focus({ preventScroll: true });
  }
}

function warn(problems) {
  if ($("problems").textContent !== problems.join("")) fill("problems", problems.map(it => make("p", { class: "warning" }, it)));
}

const target = () => run.targets[$("channel").value];
const isSpeed = () => target().jam_below != null;
const withUnit = value => `${number(value)} ${target().unit ?? ""}`.trim();
const ofTarget = rows => rows.filter(row => (row.channel ?? target().channel) === target().channel);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function options(id, names) {
  const before = $(id).selectedOptions[0]?.textContent;
  $(id).replaceChildren();
  names.forEach((name, place) => $(id).append(new Option(name, place, false, name === before)));
}

async function setUp() {
  const first = !run;
  run = await get("run");
  document.title = `${run.name} - stforecast`;
  $("name").textContent = run.name;
  options("sensor", run.sensors);
  options("channel", run.targets.map(each => each.channel));
  $("channel-label").hidden = run.targets.length < 2;
  $("step").max = run.horizon;
  if (first) setTarget();
}

function setTarget() {
  $("limit").value = target().jam_below ?? target().busy_above;
  $("limit-name").textContent = (isSpeed() ? "Jam under" : "Busy over") + (target().unit ? ` (${target().unit})` : "");
  $("colour").options[1].textContent = isSpeed() ? "Chance of a jam" : "Chance it is busy";
}

async function drawForecast() {
  const mine = ++turn, step = +$("step").value, place = +$("sensor").value, sensor = run.sensors[place];
  const limit = $("limit").valueAsNumber, side = isSpeed() ? "below" : "above", chance = `p_${side}`;
  const asked = Number.isNaN(limit) ? {} : { [side]: limit }, back = Math.max(run.window, 2 * run.horizon);
  const [all, own, readings] = (await Promise.all([
    get("forecast", { step, ...asked }),
    get("forecast", { sensor, quantiles: "0.25,0.75", ...asked }),
    get("readings", { sensor, steps: back + 1 }),
  ])).map(ofTarget);
  if (mine !== turn) return;
  const row = own[step - 1], when = `${duration(step * run.step_seconds)} ahead, ${moment(row.timestamp)}`;
  $("ahead").textContent = when;
  $("step").setAttribute("aria-valuetext", when);
  drawNetwork(all, place, $("colour").value === "chance" && chance in row ? chance : "forecast");

  const odds = chance in row ? ` Chance of ${isSpeed() ? "under" : "over"} ${withUnit(limit)}: ${percent(row[chance])}.` : "";
  fill("summary", make("b", {}, withUnit(row.forecast)), ` in ${duration(step * run.step_seconds)}, and 90% likely from `,
    `${number(row.lower)} to ${number(row.upper)}.${odds}`, row.status === "ok" ? "" : make("b", {}, ` This detector is ${row.status}.`));
  const instant = stamp => Date.parse(/[+-]\d\d:\d\d$/.test(stamp) ? stamp : `${stamp}Z`) / 1000;
  const past = readings
    .map(it => ({ ...it, value: it[target().channel], step: 1 + Math.round((instant(it.timestamp) - instant(own[0].timestamp)) / run.step_seconds) }))
    .filter(it => it.value != null && it.step <= 0 && it.step >= -back);
  const wall = Date.parse(`${own[0].timestamp.slice(0, 19)}Z`), stamps = new Map([...past, ...own].map(it => [it.step, it.timestamp]));
  const timeOf = at => stamps.get(at) ?? new Date(wall + 1000 * (at - 1) * run.step_seconds).toISOString();
  const label = `Readings and forecast of ${sensor}`, days = (run.step_seconds * back) / 86400;
  fill("fan", fan(past, own, { width: $("fan").clientWidth, back, step, limit, label, days, timeOf }));
  const cells = own.map(it => [moment(it.timestamp), ...[it.forecast, it.lower, it.upper].map(number), percent(it[chance])]);
  fill("figures", table("Forecast", ["Time", "Forecast", "Lower", "Upper", "Chance"], cells, "numbers"));
}

function drawNetwork(rows, chosen, column) {
  const most = target().usual_peak, round = 10 ** Math.floor(Math.log10(most > 0 ? most : 1));
  const top = Math.ceil(most / round) * round || 1;
  const [light, heavy] = column !== "forecast" ? [0, 1] : isSpeed() ? [top, 0] : [0, top];
  const spell = column === "forecast" ? withUnit : percent;
  const marks = rows.map((row, place) => ({
    place, name: row.sensor, text: spell(row[column]), heat: (row[column] - light) / (heavy - light),
    status: row.status, chosen: place === chosen, point: run.coordinates?.[place],
  }));
  const placed = marks.filter(mark => mark.point), wanted = $("filter").value.toLowerCase();
  const others = marks.filter(mark => !mark.point), found = others.filter(mark => mark.name.toLowerCase().includes(wanted));
  fill("sensors", placed.length ? map(placed, $("sensors").clientWidth) : [], found.length ? tiles(found.slice(0, MOST_TILES)) : []);
  $("sensors").setAttribute("aria-activedescendant", `mark-${chosen}`);
  $("filter-label").hidden = others.length <= 30;
  $("unshown").textContent = found.length > MOST_TILES ? `These are ${MOST_TILES} of ${counted(found.length, "sensor")}. Find others by name.`
    : others.length && !found.length ? "No listed sensor has that name."
    : placed.length && others.length ? "The listed sensors have no coordinates." : "";
  [$("low").textContent, $("high").textContent, $("legend").hidden] = [spell(light), spell(heavy), false];
}

function link(name, part) {
  const button = make("button", { "data-key": `${part} ${name}` }, name);
  button.onclick = () => {
    choose(run.sensors.indexOf(name));
    $("sensor").focus();
  };
  return button;
}

function drawAccuracy(answer) {
  const { recent, test, coverage, test_coverage, drift } = answer.targets?.[target().channel] ?? answer;
  if (!recent) return fill("accuracy", make("p", {}, "No forecast has come due yet."));
  const unit = target().unit ? ` (${target().unit})` : "";
  const errors = Object.keys(recent).map(name => [NAMES[name] ?? name, ...[recent, test].map(it => number(it[name]?.overall.mae))]);
  const named = drift.sensors.map(it =>
    [link(it.sensor, "drift"), it.reason === "level" ? `${percent(it.level)} of its former level` : "larger error", number(it.mae), number(it.test_mae)]);
  fill("accuracy",
    drift.stale ? make("p", { class: "warning" }, "The model has gone stale: a simple forecast now beats it. Update the run.") : [],
    make("p", {}, "The 90% intervals held ", make("b", {}, percent(coverage)), ` of the readings, and ${percent(test_coverage)} in the run's test.`),
    table("Errors", [`Mean absolute error${unit}`, "Recent", "In the test"], errors, "numbers"),
    make("p", { class: "note" }, `From ${counted(answer.forecasts, "forecast")}, ${moment(answer.start)} to ${moment(answer.end)}.`),
    make("p", named.length ? { class: "warning" } : {},
      !drift.judged ? "It is too early to judge drift." : named.length ? `Drift at ${counted(named.length, "sensor")}.` : "No sensor has drifted."),
    named.length ? table("Drift", ["Sensor", "Sign", "Error", "In the test"], named.slice(0, MOST_ROWS), "numbers") : []);
}

function drawHealth(sensors) {
  const counts = {};
  for (const { status } of sensors) counts[status] = (counts[status] ?? 0) + 1;
  const doubted = sensors.filter(it => it.status !== "ok" || it.faults.length).sort((a, b) => (a.status === "ok") - (b.status === "ok"));
  const rows = doubted.slice(0, MOST_ROWS).map(({ sensor, status, faults, last_reading }) => {
    const fault = faults.at(-1), heard = last_reading ? `last read ${moment(last_reading)}` : "never read";
    return [link(sensor, "health"), status, fault ? `${fault.fault}, ${moment(fault.start)} to ${moment(fault.end)}` : heard];
  });
  fill("health", make("p", {}, `${counted(sensors.length, "detector")}: ${Object.entries(counts).map(([status, count]) => `${count} ${status}`).join(", ")}.`),
    rows.length ? table("Health", ["Sensor", "Now", "Latest fault"], rows) : make("p", {}, "No fault was found in the recent readings."),
    doubted.length > MOST_ROWS ? make("p", { class: "note" }, `These are ${MOST_ROWS} of ${doubted.length}; /sensors has all.`) : []);
}

async function drawReports() {
  const [accuracy, sensors] = await Promise.all([get("accuracy"), get("sensors")]);
  drawAccuracy(accuracy);
  drawHealth(sensors);
}

async function poll() {
  try {
    if (!feed || ($("follow").checked && !document.hidden)) {
      feed = await get("feed");
      if (feed.run !== run?.id) await setUp();
      warn(feed.problems);
      $("present").textContent = (feed.present ? `Readings up to ${moment(feed.present)}.` : "Waiting for readings.")
        + (run.simulated ? " Simulated data, not real traffic." : "");
      const { revision } = feed;
      if (revision !== drawn && feed.ready) await drawForecast().then(() => (drawn = revision));
      if (revision !== reported && Date.now() - reportedAt > REPORT_MS) {
        [reported, reportedAt] = [revision, Date.now()];
        drawReports().catch(complain); // they are slower, and the forecast does not wait for them
      }
    }
  } catch (error) {
    complain(error);
  }
  setTimeout(poll, POLL_MS);
}

function complain(error) {
  drawn = reported = undefined;
  warn([error instanceof TypeError ? "The server does not answer, so this page is old. It will try again." : error.message]);
}

const redraw = () => feed?.ready && drawForecast().catch(complain);

function choose(place) {
  $("sensor").value = place;
  return redraw();
}

// The mark with the least `cost`, which is given its offset from the point.
function nearest([x, y], cost) {
  const costs = [...$("sensors").querySelectorAll("[data-place]")].map(it => [it, cost(centre(it)[0] - x, centre(it)[1] - y)]);
  return costs.reduce((best, each) => (each[1] < best[1] ? each : best), [undefined, Infinity])[0];
}

function centre(mark) {
  const box = mark.getBoundingClientRect();
  return [box.x + box.width / 2, box.y + box.height / 2];
}

$("sensors").onclick = event => {
  const mark = event.target.closest("[data-place]") ?? nearest([event.clientX, event.clientY], Math.hypot); // a finger is wider than a dot
  if (mark) choose(mark.dataset.place);
};
$("sensors").onkeydown = async event => {
  if (!(event.key in ARROWS)) return;
  event.preventDefault();
  const [east, south] = ARROWS[event.key], from = $(`mark-${$("sensor").value}`);
  const cost = (x, y) => (x * east + y * south > 0.5 ? x * east + y * south + 3 * Math.abs(x * south - y * east) : Infinity);
  const mark = from ? nearest(centre(from), cost) : $("sensors").querySelector("[data-place]");
  if (!mark) return;
  await choose(mark.dataset.place);
  $(mark.id)?.scrollIntoView({ block: "nearest" });
};
$("channel").oninput = () => {
  setTarget();
  redraw();
  drawReports().catch(complain);
};
for (const id of ["colour", "limit", "filter", "step", "sensor"]) $(id).oninput = redraw;
window.onresize = redraw;
document.querySelector(".ramp").style.background = GRADIENT;
poll();
