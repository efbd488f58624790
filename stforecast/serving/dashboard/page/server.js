// Keeps in touch with the server: asks how the feed is, and fetches a new moment when that has changed.

import { Moment } from "./moment.js";
import { changeView, onView, view } from "./view.js";

const POLL_MS = 1000;
const PATIENCE_MS = { feed: 5000, snapshot: 15000 }; // after which the page says that no answer has come
const GIVE_UP_MS = 60000;
const REST = 3; // times as long as a snapshot took, before the next, so that a large network's server is not kept busy
const UNPROCESSABLE = 422;

// A trouble is {detail}: the server's own message, or null if no answer came from it.
export const server = { moment: null, feed: null, troubles: { feed: null, snapshot: null }, isUndrawn: false };
let onMoment, onStatus;
let fetching = false;
let restUntil = 0;

class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export function followServer(listeners) {
  ({ onMoment, onStatus } = listeners);
  onView(["channel", "limit", "paused"], () => {
    restUntil = 0;
    refresh();
  });
  poll();
}

async function poll() {
  server.feed = (await attempt("feed", readFeed)) ?? server.feed;
  onStatus();
  if (!server.troubles.feed) refresh();
  setTimeout(poll, POLL_MS);
}

async function readFeed(signal) {
  const feed = await (await ask("feed", {}, signal)).json();
  if (!Array.isArray(feed.problem_kinds)) throw new TypeError("This is no answer of the server's.");
  return feed;
}

async function refresh() {
  if (fetching || performance.now() < restUntil) return;
  if (!isWanted()) {
    server.troubles.snapshot = null;
    return;
  }
  fetching = true;
  const began = performance.now();
  const moment = await attempt("snapshot", readMoment);
  fetching = false;
  // A pause may have come while it was on its way.
  if (moment && isWanted()) {
    Object.assign(server, { moment, feed: moment.feed });
    restUntil = isOfTheView(moment) ? performance.now() + REST * (performance.now() - began) : 0;
    server.isUndrawn = true; // and so it stays if the drawing fails
    onMoment();
    server.isUndrawn = false;
  }
  onStatus();
}

function isWanted() {
  const { moment, feed } = server;
  if (!moment || !isOfTheView(moment)) return true;
  const isBehind = ["run", "revision", "present", "ready"].some(key => feed[key] !== moment.feed[key]);
  return (isBehind || moment.mayBeBehind) && !(view.paused && moment.outlook);
}

function isOfTheView(moment) {
  return moment.asked.channel === view.channel && moment.asked.limit === view.limit;
}

async function readMoment(signal) {
  const earlier = server.moment;
  const asked = { channel: view.channel, limit: view.limit };
  try {
    const answer = await ask("dashboard/snapshot", { ...asked, map: earlier?.map.key }, signal);
    return Object.assign(new Moment(await answer.arrayBuffer(), earlier), { asked });
  } catch (error) {
    if (error.status === UNPROCESSABLE) changeView({ channel: null, limit: null }); // the address is of another run
    throw error;
  }
}

// Returns null after a failure.
async function attempt(kind, read) {
  const slow = setTimeout(() => {
    server.troubles[kind] = { detail: null };
    onStatus();
  }, PATIENCE_MS[kind]);
  try {
    const result = await read(AbortSignal.timeout(GIVE_UP_MS));
    server.troubles[kind] = null;
    return result;
  } catch (error) {
    server.troubles[kind] = { detail: error instanceof Refusal ? error.message : null };
    if (server.moment) server.moment.mayBeBehind = true; // a server that restarts counts its revisions anew
    return null;
  } finally {
    clearTimeout(slow);
  }
}

async function ask(path, query, signal) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  // The page's own address may carry a user and a password, which `fetch` refuses.
  const address = new URL(`${path}?${new URLSearchParams(given)}`, location.origin + location.pathname);
  const answer = await fetch(address, { signal });
  if (answer.ok) return answer;
  const { detail } = await answer.json(); // a proxy's page of HTML fails here, as no answer
  if (!detail) throw new TypeError("This is no answer of the server's.");
  throw new Refusal(answer.status, typeof detail === "string" ? detail : "It refused the request.");
}
