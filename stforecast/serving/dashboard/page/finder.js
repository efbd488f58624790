// Finding a sensor by its name or its id.

import { byId, fill, make } from "./dom.js";
import { number } from "./format.js";
import { sensorRow } from "./rows.js";

const MOST_FOUND = 8;

export function setUpFinder(currentMap) {
  const input = byId("find");
  const results = byId("found");
  input.oninput = input.onfocus = () => drawFound(currentMap(), input.value);
  input.onkeydown = event => {
    if (event.key === "Enter" && !results.hidden) {
      event.preventDefault();
      results.querySelector("button")?.click();
    }
  };
  results.onmousedown = event => event.preventDefault(); // or the input would lose the focus before the click
  results.onclick = () => {
    input.value = "";
    results.hidden = true;
  };
  input.parentNode.addEventListener("focusout", event => {
    if (!input.parentNode.contains(event.relatedTarget)) results.hidden = true;
  });
}

function drawFound({ sensors, names, places }, text) {
  const words = plain(text).split(/\s+/).filter(Boolean);
  byId("found").hidden = !words.length;
  if (!words.length) return;
  const matching = [...sensors.keys()].filter(place => {
    const own = plain(`${names[place]} ${sensors[place]}`);
    return words.every(word => own.includes(word));
  });
  const exact = places.has(text.trim()) ? [places.get(text.trim())] : [];
  const phrase = words.join(" ");
  const named = matching.filter(place => plain(names[place]) === phrase);
  const holding = matching.filter(place => plain(names[place]).includes(phrase));
  const found = [...new Set([...exact, ...named, ...holding, ...matching])]; // Enter picks the first
  const rows = found.slice(0, MOST_FOUND).map(place => {
    const [sensor, name] = [sensors[place], names[place]];
    return sensorRow("found", { sensor, name, detail: name !== sensor && sensor });
  });
  fill("found",
    make("ol", { class: "rows" }, rows),
    !found.length && make("p", { class: "note" }, "No sensor has that name."),
    found.length > MOST_FOUND && make("p", { class: "note" }, `And ${number(found.length - MOST_FOUND)} more. Type on.`));
}

// Without case or accents.
function plain(text) {
  return text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
}
