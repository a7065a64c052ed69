// What is rising, what is falling, and what sells together most.

import { ask } from "../answers.js";
import { choice } from "../controls.js";
import { itemColumns, percentage } from "../csv.js";
import { h } from "../dom.js";
import { empty, footnote, paging, panel } from "../panel.js";
import * as place from "../place.js";
import { MOST_LINES, caption, change, chips, itemsetList, itemsetTable, row } from "../rows.js";
import { sparkline } from "../series.js";
import { basis, hasPeriod, slice } from "../slice.js";
import { toolbar } from "../toolbar.js";
import { moment, percent } from "../words.js";

export const title = "Now";

const SIZES = [
  ["2 or more", null],
  ["1", "1-1"],
  ["2", "2-2"],
  ["3", "3-3"],
  ["4 or more", "4-"],
];
const RANKS = [
  ["Baskets", null],
  ["Money paid", "value"],
];

export const draw = () => [
  toolbar(),
  h("div.columns", trends("rising", "up", "▲", "Rising", "more"), trends("falling", "down", "▼", "Falling", "fewer")),
  topSets(),
];

function topSets() {
  const [size, rank] = [choice("Items in a set", "size", SIZES), choice("Rank by", "rank", RANKS)];
  const [min_size, max_size] = (size.value ?? "2-").split("-");
  const filters = { min_size, max_size: max_size || null, sort: rank.value, contains: place.list("item") };
  const question = ask("itemsets", { ...slice(), ...filters, limit: place.rows("top", 15) });
  const head = {
    id: "top",
    title: max_size === "1" ? "Bought most" : "Bought together most",
    about: question.answer && basis(question.answer),
    tools: [size.menu, rank.menu],
    csv: ["top sets", itemsetTable],
  };
  return panel(head, question, (answer) => itemsetList("top", answer, rank.value === "value"));
}

function trends(id, direction, arrow, name, more) {
  const question = ask("trending", { ...slice(), direction, contains: place.list("item"), limit: place.rows(id, 4) });
  const head = {
    id,
    title: [h(`span.${direction}`, { "aria-hidden": true }, arrow), ` ${name}`],
    about: `In ${more} baskets than usual${hasPeriod() ? " at the period's end" : ""}, beyond what chance explains.`,
    csv: [`${id} sets`, trendTable],
  };
  return panel(head, question, (answer) => trendList(id, answer));
}

function trendList(id, answer) {
  const { trending, direction, reason } = answer;
  if (!trending.length)
    return empty(/^(warming up|too little)/.test(reason) ? "Too early to tell" : `Nothing is ${id}`, reason);
  const rows = trending.map((trend, at) => {
    const { items, support_now: now, support_before: usual, ratio, since } = trend;
    return row(
      items,
      chips(items),
      at < MOST_LINES ? sparkline(items, usual) : h("span.spark"),
      change(ratio, "usual"),
      caption(trend, `In ${percent(now)} of baskets, ${direction} from ${percent(usual)}, since ${moment(since)}`),
    );
  });
  return [
    h(`ol.rows.trend.${direction}`, rows),
    footnote(reason),
    answer.total > rows.length && paging(id, rows.length, answer),
  ];
}

const trendTable = ({ trending }) =>
  trending.map((trend) => ({
    ...itemColumns("Items", trend.items),
    "% of baskets now": percentage(trend.support_now),
    "% of baskets usually": percentage(trend.support_before),
    "Times the usual": trend.ratio,
    Since: new Date(trend.since),
    New: trend.new ? "yes" : null,
    ...itemColumns("Along with", trend.related),
  }));
