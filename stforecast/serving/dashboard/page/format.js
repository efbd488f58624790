// Numbers as a person reads them. Times come spelled by the server, on the road's clock.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const TWO_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 2 });
const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const UNITS_OF_TIME = [["day", 86400], ["hour", 3600]];
const UNKNOWN = "–";

export function number(value) {
  if (!Number.isFinite(value)) return UNKNOWN;
  return (Math.abs(value) < 10 ? TWO_DIGITS : WHOLE).format(value);
}

export function precise(value) {
  if (!Number.isFinite(value)) return UNKNOWN;
  return (Math.abs(value) < 100 ? THREE_DIGITS : WHOLE).format(value);
}

export function withUnit(value, unit) {
  return unit && Number.isFinite(value) ? `${number(value)} ${unit}` : number(value);
}

export function percent(share) {
  return Number.isFinite(share) ? `${Math.round(100 * share)}%` : UNKNOWN;
}

// No forecast is certain.
export function chance(share) {
  if (share < 0.005) return "<1%";
  return share >= 0.995 ? ">99%" : percent(share);
}

export function counted(count, noun) {
  return `${WHOLE.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function duration(seconds) {
  for (const [unit, size] of UNITS_OF_TIME) {
    if (seconds >= 2 * size || seconds === size) return `${precise(seconds / size)} ${unit}${seconds === size ? "" : "s"}`;
  }
  return seconds >= 60 ? `${precise(seconds / 60)} min` : `${precise(seconds)} s`;
}

// The least of 1, 2, 5, 10, 20 and so on that is at least `value`.
export function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 5, 10].map(factor => factor * power).find(round => round >= value);
}
