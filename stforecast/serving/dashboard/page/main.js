// Joins the parts: each is drawn again when a new moment comes, or when its part of the view changes.

import { byId } from "./dom.js";
import { setUpFinder } from "./finder.js";
import { setUpMap } from "./map.js";
import { drawControls, drawNetwork, setUpNetwork } from "./network.js";
import { drawOutlook } from "./outlook.js";
import { drawAccuracy, drawHealth } from "./reports.js";
import { drawSensor, openSensor, setUpSensor } from "./sensor.js";
import { followServer, server } from "./server.js";
import { drawHeader, drawStatus, setUpStatus } from "./status.js";
import { drawTimeline, setUpTimeline } from "./timeline.js";
import { onView } from "./view.js";

// The map comes last, since it takes the room that the others leave.
const PARTS = [
  [drawOutlook, ["sensor", "list"]],
  [drawHealth, ["sensor", "list"]],
  [drawAccuracy, ["sensor", "list"]],
  [drawSensor, ["sensor", "step"]],
  [drawControls, ["colour"]],
  [drawTimeline, ["step"]],
  [drawNetwork, ["sensor", "step", "colour"]],
];

function drawPart(draw) {
  if (server.moment?.outlook) draw(server.moment);
}

function drawMoment() {
  drawHeader(server.moment);
  byId("moment").hidden = !server.moment.outlook;
  for (const [draw] of PARTS) drawPart(draw);
}

for (const [draw, keys] of PARTS) onView(keys, () => drawPart(draw));
onView(["paused"], () => drawStatus(server));
addEventListener("resize", () => drawPart(drawSensor));
addEventListener("click", event => {
  const button = event.target.closest("[data-pick]");
  if (button) openSensor(button.dataset.pick);
});

setUpStatus();
setUpFinder(() => server.moment.map);
setUpNetwork();
setUpMap();
setUpTimeline();
setUpSensor();
followServer({ onMoment: drawMoment, onStatus: () => drawStatus(server) });
