// The header, and the alerts under it: whether the page can be trusted.

import { byId, fill, make, setText } from "./dom.js";
import { changeView, view } from "./view.js";

// For each kind of alert: its title, its tone, and what the header then says in place of "Live".
const KINDS = {
  no_answer: ["The server does not answer.", "grave", "No answer"],
  refused: ["The server reports a failure.", "grave", "Failure"],
  undrawn: ["The page could not be drawn.", "grave", "Failure"],
  old_forecast: ["The feed has stopped.", "grave", "Old"],
  behind_clock: ["The feed runs late.", "grave", "Late"],
  outage: ["Most detectors are out.", "grave", "Outage"],
  store_damaged: ["The store is damaged.", "grave", "Failure"],
  store_unwritable: ["Readings cannot be stored.", "grave", "Failure"],
  no_forecast: ["There is no forecast.", "doubtful", "Waiting"],
  paused: ["Paused.", "plain", "Paused"],
  replay_ended: ["The replay has ended.", "plain", "Ended"],
  partial_outage: ["Many detectors are out.", "doubtful", "Outage"],
  stale_model: ["The model has gone stale.", "doubtful", "Stale model"],
  misdated: ["Some readings are misdated.", "doubtful", "Misdated"],
  run_refused: ["The run was not changed.", "doubtful", "Live"],
};
const ORDER = Object.keys(KINDS);
const OUT_OF_DATE = ["no_answer", "refused", "undrawn", "old_forecast"];
const SUPERSEDED_BY = { old_forecast: "replay_ended", behind_clock: "old_forecast", partial_outage: "outage" };
let shown;

export function setUpStatus() {
  byId("pause").onclick = () => changeView({ paused: !view.paused });
}

export function drawStatus(server) {
  const { moment } = server;
  const alerts = alertsOf(server);
  const running = server.feed?.replay ? "Replay" : "Live";
  const [, tone, state] = alerts.length ? KINDS[alerts[0].kind] : [null, "live", moment ? running : "Loading"];
  setText("state", state);
  byId("state").className = tone;
  setText("pause", view.paused ? "Resume" : "Pause");
  byId("moment").classList.toggle("old", alerts.some(alert => OUT_OF_DATE.includes(alert.kind)));
  if (moment) document.title = `${alerts.length ? `${state}: ` : ""}${moment.run.name} - stforecast`;

  if (JSON.stringify(alerts) === shown) return;
  shown = JSON.stringify(alerts);
  fill("alerts", alerts.map(({ kind, text }) => {
    const [title, tone] = KINDS[kind];
    return make("p", { class: `alert ${tone}`, "data-kind": kind }, make("b", {}, title), " ", text);
  }));
}

export function drawHeader(moment) {
  setText("name", moment.run.name);
  byId("simulated").hidden = !moment.run.simulated;
  const hasClock = moment.step_seconds < 86400;
  fill("present", moment.outlook && [moment.date, " ", hasClock && make("b", {}, moment.labels[moment.now])]);
}

function alertsOf({ moment, feed, troubles, isUndrawn }) {
  const time = moment?.outlook && moment.labels[moment.now];
  const alerts = [...(moment?.alerts ?? [])];
  const trouble = troubles.feed ?? troubles.snapshot;
  if (trouble) {
    const age = time ? `This page still shows ${time}, and keeps trying.` : "This page keeps trying.";
    alerts.push(trouble.detail ? { kind: "refused", text: `${trouble.detail} ${age}` } : { kind: "no_answer", text: age });
  }
  if (isUndrawn) alerts.push({ kind: "undrawn", text: "Parts of it may be old. Reload it." });
  // The feed's latest word is of the moment on show only if the present has not moved on from that.
  const hasMovedOn = Boolean(moment) && feed.present !== moment.feed.present;
  const own = hasMovedOn ? moment.feed : feed;
  alerts.push(...(own?.problem_kinds ?? []).map((kind, at) => ({ kind, text: own.problems[at] })));
  if (own?.replay === "ended") {
    alerts.push({ kind: "replay_ended", text: "This is its last moment. No more readings will come." });
  }
  if (view.paused && time) {
    alerts.push({ kind: "paused", text: `The page stays at ${time}${hasMovedOn ? ", and newer readings have come" : ""}.` });
  }
  const kinds = alerts.map(alert => alert.kind);
  return alerts
    .filter(alert => !kinds.includes(SUPERSEDED_BY[alert.kind]))
    .sort((one, other) => ORDER.indexOf(one.kind) - ORDER.indexOf(other.kind));
}
