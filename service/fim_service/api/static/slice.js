// The slice: the period, segments and catalogue level that every view is about.

import { ask, service } from "./answers.js";
import { button, menu } from "./controls.js";
import { h } from "./dom.js";
import * as place from "./place.js";
import { duration, moment, plural, sentence, sortableTime, stretch, visible } from "./words.js";

const DAY_MS = 86_400_000;
const ALL_TIME = "1970";
const PERIODS = [
  ["Last 24 hours", "24h"],
  ["Last 7 days", "7d"],
  ["Last 30 days", "30d"],
  ["Last 90 days", "90d"],
  ["All time", ALL_TIME],
];
const WHOLE = { from: null, to: null, where: [], level: null, across: null };
/** Chosen items mean nothing at another level. */
export const NO_ITEMS = { item: [], of: [], cart: [] };

const period = () => ({ from: place.value("from"), to: place.value("to") });

export const slice = () => ({
  ...period(),
  where: place.list("where"),
  level: place.value("level"),
  across: place.value("across"),
});

export const hasPeriod = () => Object.values(period()).some(Boolean);
export const isSliced = () => Object.values(slice()).flat().some(Boolean);

/** The period's segments, the catalogue's levels, and the times that the baskets span. */
export const extent = () => ask("segments", period(), { pace: "detail" });

export function sliceBar() {
  const { answer, error } = extent();
  const clear = () => place.go(place.value("level") ? { ...WHOLE, ...NO_ITEMS } : WHOLE);
  return h(
    "div.controls.slice",
    { id: "slice", role: "group", "aria-label": "Slice" },
    periodControls("", "Period", "Now", PERIODS),
    segmentControls("where", "All"),
    levelMenu(service.status.catalog?.levels ?? []),
    isSliced() && button(".plain", clear, {}, "Clear"),
    error && !answer && !service.failure && h("small.bad", "No segments to choose from. ", sentence(error.message)),
  );
}

const addDays = (day, days) => new Date(Date.parse(day) + days * DAY_MS).toISOString().slice(0, 10);
const asDay = (text) => (/^\d{4}(-\d\d){0,2}$/.test(text) && Date.parse(text) >= 0 ? addDays(text, 0) : null);

/** A menu of periods for `from` and `to` with this prefix, and date boxes if it is none of them. */
export function periodControls(prefix, label, noPeriod, presets = []) {
  const [fromName, toName] = [`${prefix}from`, `${prefix}to`];
  const [from, to] = [place.value(fromName), place.value(toName)];
  const options = [[noPeriod, null], ...presets].map(([text, from]) => [text, { [fromName]: from, [toName]: null }]);
  const isOwn = to || (from && !presets.some(([, preset]) => preset === from));
  const latest = sortableTime(service.status.window.as_of ?? Date.now()).slice(0, 10);
  const month = { [fromName]: `${latest.slice(0, 8)}01`, [toName]: addDays(latest, 1) };
  // The address can hold times and durations, which a date box cannot show.
  const areDays = [from, to].every((text) => !text || asDay(text));
  const own = areDays ? "Dates…" : [from && `From ${from}`, to && `before ${to}`].filter(Boolean).join(" ");
  const periods = menu(label, [...options, [own, month]], options.length);
  // People name the last day that is in, and the service the first that is not.
  return [periods, isOwn && areDays && [dateBox("From", fromName, 0), dateBox("Through", toName, 1)]];
}

function dateBox(label, name, daysLater) {
  const day = asDay(place.value(name));
  function onchange({ target }) {
    if (target.validity.valid) place.go({ [name]: target.value ? addDays(target.value, daysLater) : null });
  }
  const limits = { min: "1970-01-01", max: "9998-12-31" };
  const box = h("input", { type: "date", value: day && addDays(day, -daysLater), onchange, ...limits });
  return h("label", { "data-key": name }, h("span", label), box);
}

/** A menu for each segment, which adds to the conditions under `name`, and a chip for each of those. */
export function segmentControls(name, noCondition) {
  const chosen = place.list(name);
  const menus = (extent().answer?.segments ?? []).map((segment) => {
    const prefix = `${segment.name}=`;
    const values = segment.values.map(({ value }) => value).filter((value) => !chosen.includes(prefix + value));
    const options = values
      .sort(Intl.Collator().compare)
      .map((value) => [visible(value), { [name]: [...chosen, prefix + value] }]);
    const first = chosen.some((condition) => condition.startsWith(segment.name)) ? "Add another…" : noCondition;
    return menu(visible(segment.name), [[first, {}], ...options]);
  });
  const chips = chosen.map((condition) => removable(conditionInWords(condition), () => place.remove(name, condition)));
  return [menus, chips];
}

export const removable = (text, remove) =>
  button(".chip.chosen", remove, { "data-key": text, "aria-label": `Remove ${text}` }, h("bdi", text), " ×");

function levelMenu(levels) {
  if (!levels.length) return null;
  const at = (level, across) => ({ level, across, ...(level !== place.value("level") && NO_ITEMS) });
  const options = [
    ["Products", at(null, null)],
    ...levels.map((level) => [`By ${visible(level)}`, at(level, null)]),
    ...levels.map((level) => [`Products that differ in ${visible(level)}`, at(null, level)]),
  ];
  const chosen = options.findIndex(
    ([, it]) => it.level === place.value("level") && it.across === place.value("across"),
  );
  return menu("Level", options, Math.max(chosen, 0));
}

const conditionInWords = (condition) => visible(condition).replace(/^([^!<>=]*)=/, "$1: ");

function periodInWords({ from, to }) {
  const since = from && Date.parse(from) > DAY_MS ? from : null;
  if (since && to) return stretch(since, Math.max(Date.parse(to) - 1, Date.parse(since)));
  if (since || to) return since ? `since ${moment(since)}` : `before ${moment(to)}`;
  return from && "all time";
}

/** A slice as the service has understood it: with times, not durations. */
export function sliceInWords({ where = [], level, across, ...times }) {
  const levels = [level && `by ${level}`, across && `across ${across}`];
  return [...where.map(conditionInWords), periodInWords(times), ...levels].filter(Boolean).join(", ");
}

export function halfLife({ half_life_seconds: seconds, decay }) {
  if (seconds) return duration(seconds);
  return decay ? plural(Math.log(0.5) / Math.log1p(-decay), "basket") : null;
}

/** The baskets that an answer is about, and how they are weighed. */
export function basis({ slice: facts, window }) {
  if (!window) return null;
  const which = facts && sliceInWords({ ...slice(), ...facts });
  const fading = !hasPeriod() && halfLife(window) && `a basket's weight halves after ${halfLife(window)}`;
  const leftOut =
    facts?.items_left_out && `leaves out ${plural(facts.items_left_out, "item")} that the catalogue does not place`;
  return [plural((facts ?? window).baskets, "basket"), which, fading, leftOut].filter(Boolean).join(" · ");
}
