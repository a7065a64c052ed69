// A set over time, from /v1/series, in steps that suit the slice's period.

import { ask } from "./answers.js";
import { chart } from "./charts.js";
import { h } from "./dom.js";
import { extent, hasPeriod, slice } from "./slice.js";
import { percent, secondsBetween, shopTime, stretch, whole } from "./words.js";

const SPARKLINE_STEPS = 40;
const [HOUR, DAY] = [3600, 86400];
const CLOCK = { hour: "numeric", minute: "2-digit" };
const DATE = { day: "numeric", month: "short" };
const STEPS = [
  ["1s", 1, "second", { ...CLOCK, second: "2-digit" }],
  ["10s", 10, "10 seconds", { ...CLOCK, second: "2-digit" }],
  ["1m", 60, "minute", CLOCK],
  ["10m", 600, "10 minutes", CLOCK],
  ["1h", HOUR, "hour", { ...DATE, ...CLOCK }],
  ["6h", 6 * HOUR, "6 hours", { ...DATE, ...CLOCK }],
  ["1d", DAY, "day", DATE],
  ["1w", 7 * DAY, "week", DATE],
  ["1mo", 30 * DAY, "month", { month: "short", year: "numeric" }],
  ["1y", 365 * DAY, "year", { year: "numeric" }],
].map(([code, seconds, name, format]) => ({ code, seconds, name, format }));

/** How many seconds a line covers, and the `from` that makes it so. Null until that is known. */
function reach() {
  const { answer } = extent();
  if (!answer) return null;
  const { slice: facts, window, earliest, latest } = answer;
  const from = Date.parse(facts.from) > DAY * 1000 ? facts.from : earliest;
  const seconds = earliest ? secondsBetween(from, facts.to ?? latest) : 0;
  if (hasPeriod() || facts.baskets >= window.baskets) return { seconds, from: slice().from };
  // Well within the baskets that the service has in memory, so that it reads no files.
  const half = Math.ceil(seconds / 2) || 1;
  return { seconds: half, from: `${half}s` };
}

/** The steps of which the period has at most `most`, the shortest first. */
export const stepsWithin = (most) =>
  STEPS.filter((step) => (reach()?.seconds ?? 0) / step.seconds <= most || step === STEPS.at(-1));

/** The question for these items' series. Until the period's length is known, the one for that. */
export function askSeries(item, step, pace, stepKey = null) {
  const known = reach();
  if (!known) return extent();
  return ask(
    "series",
    { ...slice(), from: known.from, item, step: step.code },
    { pace, key: [slice(), item, stepKey] },
  );
}

const shares = (series) => series.map(({ baskets, support }) => (baskets ? support : null));

/** A set's share of baskets over time, perhaps beside a dashed line at its `usual` level. */
export function sparkline(items, usual) {
  const series = askSeries(items, stepsWithin(SPARKLINE_STEPS)[0], "detail").answer?.series ?? [];
  if (series.filter(({ baskets }) => baskets).length < 2) return h("span.spark");
  const title = `Share of baskets, ${stretch(series[0].start, series.at(-1).start)}`;
  return chart(".spark", title, { kind: "spark", shares: shares(series), usual });
}

export function salesChart(series, step) {
  const labels = series.map(({ start }) => shopTime(start, step.format));
  const best = series.reduce((best, row) => (row.count > best.count ? row : best));
  const most = `${whole(best.count)} baskets, ${percent(best.support)} of all, from ${shopTime(best.start, step.format)}`;
  const counts = series.map(({ count }) => count);
  return chart(".sales", `Sales over time. The most: ${most}`, {
    kind: "sales",
    labels,
    counts,
    shares: shares(series),
  });
}
