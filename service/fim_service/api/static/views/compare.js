// The slice against another period or segment.

import { ask } from "../answers.js";
import { link } from "../controls.js";
import { itemColumns, percentage } from "../csv.js";
import { h } from "../dom.js";
import { empty, footnote, heading, paging, panel } from "../panel.js";
import * as place from "../place.js";
import { caption, change, chips, figure, row } from "../rows.js";
import { extent, hasPeriod, periodControls, segmentControls, slice, sliceInWords } from "../slice.js";
import { toolbar } from "../toolbar.js";
import { percent, plural, visible } from "../words.js";

export const title = "Compare";

const VALUES_OFFERED = 4;

const base = () => ({
  base_from: place.value("base_from"),
  base_to: place.value("base_to"),
  base_where: place.list("base_where"),
});

export function draw() {
  const { from, where } = slice();
  const hasBase = Object.values(base()).flat().some(Boolean);
  if (!(from || where.length || hasBase)) return [toolbar(), invitation()];
  const questions = ["up", "down"].map((direction) =>
    ask("compare", {
      ...slice(),
      ...base(),
      direction,
      contains: place.list("item"),
      limit: place.rows(direction, 10),
    }),
  );
  const lists = [changes("up", "▲", "more", questions[0]), changes("down", "▼", "less", questions[1])];
  return [toolbar(), sides(questions[0].answer), h("div.columns", lists)];
}

function invitation() {
  const periods = [7, 30].map((days) =>
    link(".chip", { from: `${days}d`, to: null }, `The last ${days} days against those before`),
  );
  const segments = (extent().answer?.segments ?? []).map(({ name, values }) =>
    values
      .slice(0, VALUES_OFFERED)
      .map(({ value }) => link(".chip", { where: `${name}=${value}` }, `${visible(value)} against the rest`)),
  );
  const about = "Choose a period or a segment above, or start from one of these.";
  return h(
    "section.card",
    { id: "invitation" },
    heading("Compare two periods or segments", about),
    h("div.chips.result", periods, segments),
  );
}

function sides(answer) {
  const side = (name, facts, words, ...controls) =>
    h(
      "section.card",
      h("h2.label", name),
      h("p.headline", facts ? words || "Now" : "…"),
      h("p.quiet", facts && plural(facts.baskets, "basket")),
      controls,
    );
  const against = answer && (answer.base.others ? "All other baskets" : sliceInWords(answer.base));
  const usualPeriod = hasPeriod() && !place.list("base_where").length ? "As long, just before" : "The same";
  const usualSegment = hasPeriod() || base().base_from || !slice().where.length ? "The same" : "All others";
  const controls = h(
    "div.controls.result",
    { role: "group", "aria-label": "Base" },
    periodControls("base_", "Period", usualPeriod),
    segmentControls("base_where", usualSegment),
  );
  return h(
    "div.columns",
    { id: "sides" },
    side("This slice", answer?.slice, answer && sliceInWords({ ...slice(), ...answer.slice })),
    side("Against this base", answer?.base, against, controls),
  );
}

function changes(direction, arrow, more, question) {
  const head = {
    id: more,
    title: [h(`span.${direction}`, { "aria-hidden": true }, arrow), ` Sells ${more}`],
    about: "As a share of baskets, beyond what chance explains.",
    csv: [`what sells ${more}`, table],
  };
  return panel(head, question, (answer) => {
    if (!answer.changes.length) return empty("Nothing stands out", answer.reason);
    const moved = movedOnly(answer);
    if (!moved.length) return empty("Nothing stands out", ownFigures(answer.changes[0]));
    const rows = moved.map((set) =>
      row(
        set.items,
        chips(set.items),
        set.ratio === null ? figure("Only here", "") : change(set.ratio, "base"),
        caption(
          { related: set.related },
          `In ${percent(set.support)} of baskets, against ${percent(set.base_support)}`,
        ),
      ),
    );
    return [h(`ol.rows.trend.${direction}`, rows), footnote(answer.reason), paging(direction, answer.changes.length, answer)];
  });
}

// With an item, the first row is its own, whichever way it has moved.
const movedOnly = ({ changes, direction }) =>
  changes.filter((set) => set.significant && set.z > 0 === (direction === "up"));

const ownFigures = (set) => `it is in ${percent(set.support)} of baskets, against ${percent(set.base_support)}`;

const table = (answer) =>
  movedOnly(answer).map((set) => ({
    ...itemColumns("Items", set.items),
    Baskets: set.count,
    "% of baskets": percentage(set.support),
    "Baskets in the base": set.base_count,
    "% of the base": percentage(set.base_support),
    "Times the base": set.ratio,
    ...itemColumns("Along with", set.related),
  }));
