// The lists that several views show, and their tables for CSV.

import { itemColumns, percentage } from "./csv.js";
import { h } from "./dom.js";
import { nameOf } from "./labels.js";
import { empty, footnote, paging } from "./panel.js";
import * as place from "./place.js";
import { sparkline } from "./series.js";
import { NO_ITEMS } from "./slice.js";
import { areApart, money, number, percent, plural, range, times, visible, whole } from "./words.js";

const RELATED_SHOWN = 3;
/** Each line is a request of its own. */
export const MOST_LINES = 15;

/** The address of the view of these items, which are values of `level`, or else products. */
export function addressOf(items, level = place.value("level")) {
  const otherLevel = level !== place.value("level") && { ...NO_ITEMS, level, across: null };
  return place.linkTo({ ...otherLevel, view: "product", of: items });
}

export const chip = (item, level) =>
  h("a.chip", { href: addressOf([item], level), title: visible(item), "data-key": item }, nameOf(item));

export const chips = (items, level) =>
  h(
    "div.chips",
    items.map((item) => chip(item, level)),
  );

export const opener = (items, level) =>
  h(
    "a.opener",
    {
      href: addressOf(items, level),
      "aria-label": `Open ${items.map(nameOf).join(" + ")}`,
      title: "Sales and orders of this set",
    },
    "›",
  );

export const row = (key, ...cells) => h("li", { "data-key": JSON.stringify(key) }, cells);

export const figure = (value, caption) => h("div.figure", h("b", value), h("small", caption));

export const bar = (value, max) => h("progress.bar", { value, max: max || 1, "aria-hidden": true });

/** The last line of a trend or a change: its `facts`, and the other items of the same craze. */
export function caption({ related, new: isNew }, facts) {
  const others = related
    .slice(0, RELATED_SHOWN)
    .map((item, at) => [at > 0 && ", ", h("a", { href: addressOf([item]) }, nameOf(item))]);
  const rest = related.length - others.length;
  const along = others.length > 0 && [". Along with ", others, rest > 0 && ` and ${whole(rest)} more`];
  return h("small", isNew && [h("span.badge", "new"), " "], facts, along);
}

export function change(ratio, than) {
  if (ratio >= 2) return figure(times(ratio), `the ${than}`);
  return figure(`${ratio < 1 ? "−" : "+"}${whole(Math.abs(ratio - 1) * 100)}%`, `vs. ${than}`);
}

/** A snapshot has a level of its own. */
const levelOf = ({ snapshot }) => (snapshot ? (snapshot.slice?.level ?? null) : undefined);

function baskets({ count, count_max }) {
  const text = range(count, count_max, number);
  return `${text} ${text === "1" ? "basket" : "baskets"}`;
}

/** The sets of a live answer, which also get a line over time, or of a snapshot. */
export function itemsetList(id, answer, isByValue = false) {
  const { itemsets, reason, window, snapshot } = answer;
  if (!itemsets.length) return empty("No sets to show", reason);
  const weight = window?.weight ?? snapshot.baskets;
  const size = (set) => (isByValue ? set.value : set.count);
  const isBounded = itemsets.some((set) => areApart(set.count, set.count_max, number));
  const rows = itemsets.map((set, at) =>
    row(
      set.items,
      chips(set.items, levelOf(answer)),
      bar(size(set), size(itemsets[0])),
      window && (at < MOST_LINES ? sparkline(set.items) : h("span.spark")),
      figure(isByValue ? money(set.value) : range(set.support, set.count_max / weight, percent), baskets(set)),
      opener(set.items, levelOf(answer)),
    ),
  );
  return [
    h("ol.rows.sets", rows),
    isBounded && footnote("where a range is shown, the true figure lies within it"),
    footnote(reason),
    paging(id, itemsets.length, answer),
  ];
}

export const itemsetTable = ({ itemsets }) =>
  itemsets.map(({ items, count, count_max, support, value }) => ({
    ...itemColumns("Items", items),
    Baskets: count,
    "Baskets, at most": areApart(count, count_max, number) ? count_max : undefined,
    "% of baskets": percentage(support),
    "Money paid": value,
  }));

export function ruleList(id, answer) {
  const { rules, reason } = answer;
  if (!rules.length) return empty("No rules to show", reason);
  const level = levelOf(answer);
  const rows = rules.map(({ antecedent, consequent, confidence, lift, count, count_max }) =>
    row(
      [antecedent, consequent],
      h(
        "p.chips",
        "Shoppers who buy ",
        antecedent.map((item, at) => [at > 0 && " and ", chip(item, level)]),
        " also buy ",
        chip(consequent[0], level),
      ),
      figure(percent(confidence), "of the time"),
      figure(times(lift), "the usual rate"),
      figure(range(count, count_max, number), "baskets"),
      opener([...antecedent, ...consequent], level),
    ),
  );
  return [h("ol.rows.rules", rows), footnote(reason), paging(id, rules.length, answer)];
}

export const ruleTable = ({ rules }) =>
  rules.map(({ antecedent, consequent, confidence, lift, count }) => ({
    ...itemColumns("Shoppers who buy", antecedent),
    ...itemColumns("Also buy", consequent),
    "% of the time": percentage(confidence),
    "Times the usual rate": lift,
    Baskets: count,
  }));

/** Recommendations for a cart, each with the control that `act(item)` gives. */
export function partnerList({ recommendations, reason }, cart, act) {
  if (!recommendations.length) return empty("Nothing to suggest", reason);
  const rows = recommendations.map(({ item, because, confidence, lift, count, fill: isFiller }) => {
    const causes = because.map((cause, at) => [at > 0 && " and ", h("bdi", nameOf(cause))]);
    const isPlain = cart.length === 1 && because[0] === cart[0];
    const why = isFiller
      ? "A best seller"
      : [isPlain ? "Together" : ["With ", causes], ` in ${plural(count, "basket")}`];
    return row(
      item,
      h("div.subject", chips([item]), h("small", why)),
      figure(percent(confidence), isFiller ? "buy it" : "also buy it"),
      figure(times(lift), "the usual rate"),
      act(item),
    );
  });
  return [h("ol.rows.rules", rows), footnote(reason)];
}

export const partnerTable = ({ recommendations }) =>
  recommendations.map(({ item, because, confidence, lift, count }) => ({
    ...itemColumns("Item", [item]),
    ...itemColumns("Goes with", because),
    "% who also buy it": percentage(confidence),
    "Times the usual rate": lift,
    Baskets: count,
  }));
