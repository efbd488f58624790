// The answer: the server's sentences, and its ranked lists.

import { fill, make, setText, withSmallUnit } from "./dom.js";
import { chance, duration, number, withUnit } from "./format.js";
import { shortList } from "./rows.js";

const ROWS_IN_ALL = 11; // before any list is opened
const FEWEST_ROWS = 3;
const PHONE = matchMedia("(max-width: 760px)");
const LISTS = {
  about_to_jam: { title: "About to jam", describe: changing("may start") },
  jammed: { title: "Jammed now", describe: holding },
  about_to_clear: { title: "About to clear", describe: changing("likely from") },
  busy: { title: "Unusually busy", describe: holding },
  quiet: { title: "Unusually quiet", describe: holding },
  turning_busy: { title: "About to turn busy", describe: changing("likely from") },
  turning_quiet: { title: "About to turn quiet", describe: changing("likely from") },
};

export function drawOutlook(moment) {
  const { headline, changes, rule, lists } = moment.outlook;
  setText("headline", headline);
  setText("changes", changes);
  setText("rule", rule);
  const few = rowsEach(Object.values(lists).map(rows => rows.length));
  fill("lists", Object.entries(lists).map(([list, rows]) => {
    const { title, describe } = LISTS[list];
    const count = make("span", { class: rows.length ? "count" : "count none" }, number(rows.length));
    return make("div", { class: `group ${list}` },
      make("h2", {}, title, " ", count),
      shortList(list, rows, few, (row, at) => ({ ...row, rank: at + 1, ...describe(row, moment) })));
  }));
}

// Short lists leave their room to the long ones.
function rowsEach(lengths) {
  const total = few => lengths.reduce((sum, length) => sum + Math.min(length, few), 0);
  let few = FEWEST_ROWS;
  while (!PHONE.matches && few < ROWS_IN_ALL && total(few + 1) <= ROWS_IN_ALL) few += 1;
  return few;
}

function changing(verb) {
  return (row, moment) => ({
    detail: `${withUnit(row.reading, moment.unit)} now · ${verb} ${moment.labelOf(row.start)}`,
    aside: figure(chance(row.chance), `at ${moment.labelOf(row.at)}`),
  });
}

function holding(row, moment) {
  const since = row.start ? `since ${moment.labelOf(row.start)}` : `over ${duration(moment.now * moment.step_seconds)}`;
  return {
    detail: `${since} · ${chance(row.chance)} still at ${moment.labelOf(row.at)}`,
    aside: figure(withSmallUnit(row.reading, moment.unit), `usual ${number(row.usual)}`),
  };
}

function figure(value, note) {
  return make("span", { class: "figure" }, make("b", {}, value), make("small", {}, note));
}
