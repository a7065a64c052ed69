// The lists that several views show.

import { bar, sparkline, track } from "./charts.js";
import { action, h } from "./dom.js";
import { nameOf } from "./labels.js";
import { rowsWanted } from "./place.js";
import { areApart, number, percent, range, sentence, times, visible, whole } from "./words.js";

export const chip = (item, name = "search") =>
  action(".chip", name, item, { title: visible(item) }, nameOf(item));

export const chips = (items) => h("div.chips", items.map((item) => chip(item)));

export const row = (key, ...cells) => h("li", { "data-key": JSON.stringify(key) }, cells);

export const figure = (value, caption) => h("div.figure", h("b", value), h("small", caption));

export const empty = (title, reason) =>
  h("div.empty", h("b", title), reason && h("p", sentence(visible(reason))));

function baskets({ count, count_max }) {
  const text = range(count, count_max, number);
  return `${text} ${text === "1" ? "basket" : "baskets"}`;
}

function more(shown, total, isOpenEnded) {
  const canGrow = shown < total && shown === rowsWanted() && shown < 1000;
  return h(
    "div.more",
    h("span.quiet", isOpenEnded ? `The top ${whole(shown)}` : `${whole(shown)} of ${whole(total)}`),
    canGrow && action("", "more", "", {}, "Show more"),
  );
}

const why = (reason) => reason && h("p.footnote", sentence(visible(reason)));

/** The sets of a live answer, which also get a line over time, or of a snapshot. */
export function itemsetList({ itemsets, total, more: isOpenEnded, reason, window, snapshot }) {
  if (!itemsets.length) return empty("No sets to show", reason);
  const weight = window?.weight ?? snapshot.baskets;
  const full = Math.max(...itemsets.map((set) => set.count_max));
  const isBounded = itemsets.some((set) => areApart(set.count, set.count_max, number));
  const rows = itemsets.map((set) =>
    row(
      set.items,
      chips(set.items),
      bar(set.count, set.count_max, full),
      window && sparkline(track(JSON.stringify(set.items), window.baskets, set.support)),
      figure(range(set.support, set.count_max / weight, percent), baskets(set)),
    ),
  );
  return [
    h("ol.rows.sets", rows),
    isBounded && h("p.footnote", "Where a range is shown, the true figure lies within it."),
    why(reason),
    more(itemsets.length, total, isOpenEnded),
  ];
}

export function ruleList({ rules, total, more: isOpenEnded, reason }, hint = "") {
  if (!rules.length) return empty("No rules to show", `${sentence(reason)} ${hint}`.trim());
  const rows = rules.map((rule) =>
    row(
      [rule.antecedent, rule.consequent],
      h(
        "p.chips",
        "Shoppers who buy ",
        rule.antecedent.map((item, at) => [at > 0 && " and ", chip(item)]),
        " also buy ",
        chip(rule.consequent[0]),
      ),
      figure(percent(rule.confidence), "of the time"),
      figure(times(rule.lift), "the usual rate"),
      figure(range(rule.count, rule.count_max, number), "baskets"),
    ),
  );
  return [h("ol.rows.rules", rows), why(reason), more(rules.length, total, isOpenEnded)];
}
