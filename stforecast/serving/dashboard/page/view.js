// What the viewer has chosen. It is kept in the address, so that a reload or a link shows the same.

const DEFAULTS = {
  sensor: null, // its id
  step: 0, // from the present
  colour: null,
  channel: null,
  limit: null,
  list: null, // the one that is shown in full
  paused: false,
  zoom: 1,
  east: 0, // of the map's middle from the network's, in metres
  north: 0,
};
const NUMBERS = new Set(["step", "limit", "zoom", "east", "north"]);
const WRITE_DELAY_MS = 200; // browsers limit how often an address may change

export const view = readAddress();
const listeners = [];
let writing;

// The `listener` is called when any of the `keys` has changed.
export function onView(keys, listener) {
  listeners.push({ keys, listener });
}

export function changeView(changes) {
  const changed = Object.keys(changes).filter(key => changes[key] !== view[key]);
  if (!changed.length) return;
  Object.assign(view, changes);
  clearTimeout(writing);
  writing = setTimeout(writeAddress, WRITE_DELAY_MS);
  for (const { keys, listener } of listeners) {
    if (keys.some(key => changed.includes(key))) listener();
  }
}

function readAddress() {
  const found = { ...DEFAULTS };
  for (const [key, text] of new URLSearchParams(location.hash.slice(1))) {
    if (key === "paused") {
      found.paused = text === "true";
    } else if (NUMBERS.has(key)) {
      if (text.trim() && Number.isFinite(Number(text))) found[key] = Number(text);
    } else if (Object.hasOwn(DEFAULTS, key)) {
      found[key] = text;
    }
  }
  return found;
}

function writeAddress() {
  const chosen = Object.entries(view).filter(([key, value]) => value !== DEFAULTS[key]);
  const spelled = chosen.map(([key, value]) => [key, NUMBERS.has(key) ? Number(value.toPrecision(7)) : value]);
  history.replaceState(null, "", `#${new URLSearchParams(spelled)}`);
}

addEventListener("hashchange", () => changeView(readAddress()));
