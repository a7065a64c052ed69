// One product, or a set of them: its sales over time, its partners, its rules and its orders.

import { ask } from "../answers.js";
import { button, choice } from "../controls.js";
import { percentage } from "../csv.js";
import { h, redraw } from "../dom.js";
import { labelOf, nameOf } from "../labels.js";
import { empty, footnote, panel } from "../panel.js";
import * as place from "../place.js";
import {
  chips,
  figure,
  itemsetList,
  itemsetTable,
  opener,
  partnerList,
  partnerTable,
  row,
  ruleList,
  ruleTable,
} from "../rows.js";
import { askSeries, salesChart, stepsWithin } from "../series.js";
import { basis, slice, sliceInWords } from "../slice.js";
import { toolbar } from "../toolbar.js";
import { moment, money, percent, plural, visible, whole } from "../words.js";
import { TELLING } from "./rules.js";

export const title = "Product";

const [USUAL_STEPS, MOST_STEPS] = [100, 400];
const ORDER_ITEMS_SHOWN = 5;

export function draw() {
  const items = place.list("of");
  const top = toolbar("of", items.length ? "Add an item" : "Find a product");
  if (!items.length) return [top, bestSellers()];
  return [top, sales(items), h("div.columns", partners(items), orders(items)), rules(items)];
}

function bestSellers() {
  const question = ask("itemsets", { ...slice(), max_size: 1, limit: place.rows("best", 15) });
  const about = ["Open one, or find any other above.", question.answer && basis(question.answer)];
  const head = { id: "best", title: "Best sellers", about, csv: ["best sellers", itemsetTable] };
  return panel(head, question, (answer) => itemsetList("best", answer));
}

function sales(items) {
  const [usual] = stepsWithin(USUAL_STEPS);
  const steps = stepsWithin(MOST_STEPS).slice(0, 4);
  const chosen = choice("A bar for each", "step", [
    [usual.name, null],
    ...steps.filter((it) => it !== usual).map((it) => [it.name, it.code]),
  ]);
  const step = steps.find(({ code }) => code === chosen.value) ?? usual;
  const codes = items.some((item) => labelOf(item) !== item) && `${items.map(visible).join(" + ")} · `;
  const head = {
    id: "sales",
    title: items.map((item, at) => [at > 0 && " + ", h("bdi", nameOf(item))]),
    about: `${codes || ""}Baskets that hold ${items.length > 1 ? "all of these" : "it"}, each counted in full.`,
    tools: chosen.menu,
    csv: ["sales", salesTable],
  };
  return panel(head, askSeries(items, step, "list", step.code), (answer) => salesContent(answer, step));
}

function salesContent({ series, reason }, step) {
  const sum = (field) => series.reduce((total, row) => total + row[field], 0);
  if (!sum("count")) return empty("No sales", reason);
  const which = sliceInWords({ where: slice().where });
  return [
    h(
      "div.totals",
      figure(whole(sum("count")), `baskets from ${moment(series[0].start)} on${which && `, ${which}`}`),
      figure(percent(sum("count") / sum("baskets")), `of all ${whole(sum("baskets"))}`),
      "value" in series[0] && figure(money(sum("value")), "money paid"),
    ),
    salesChart(series, step),
    footnote(reason),
  ];
}

const salesTable = ({ series }) =>
  series.map(({ start, count, baskets, support, value }) => ({
    From: new Date(start),
    Baskets: count,
    "All baskets": baskets,
    "% of baskets": percentage(support),
    "Money paid": value,
  }));

function partners(item) {
  const question = ask("recommendations", { ...slice(), item, limit: 6 });
  const head = {
    id: "partners",
    title: "Its partners",
    about: "What sells with it more than with others.",
    csv: ["partners", partnerTable],
  };
  return panel(head, question, (answer) => partnerList(answer, item, (partner) => opener([...item, partner])));
}

function rules(contains) {
  const question = ask("rules", { ...slice(), ...TELLING, contains, limit: place.rows("rules", 8) });
  const head = {
    id: "rules",
    title: "Its rules",
    about: question.answer && basis(question.answer),
    csv: ["rules", ruleTable],
  };
  return panel(head, question, (answer) => ruleList("rules", answer));
}

function orders(item) {
  const limit = place.rows("orders", 4);
  const question = ask("baskets", { ...slice(), item, limit }, { pace: "detail" });
  const head = { id: "orders", title: "The orders behind it", about: "The last to arrive come first." };
  return panel(head, question, ({ baskets, reason }) => {
    if (!baskets.length) return empty("No orders", reason);
    const mayHaveMore = baskets.length === limit && limit < place.MOST_ROWS_SHOWN;
    const more =
      mayHaveMore &&
      h(
        "div.more",
        button("", () => place.showRows("orders", limit * 3), {}, "Show more"),
      );
    return [
      h(
        "ol.rows",
        baskets.map((basket) => order(basket, item)),
      ),
      footnote(reason),
      more,
    ];
  });
}

const unfolded = new Set();

function order({ id, time, items, values, segments }, set) {
  const key = JSON.stringify([id, time, items]);
  const paid = values?.some(Boolean) && money(values.reduce((total, value) => total + value, 0));
  const facts = [id, ...Object.values(segments), plural(items.length, "item"), paid].filter(Boolean);
  const sorted = items.toSorted((a, b) => set.includes(b) - set.includes(a));
  const shown = unfolded.has(key) ? sorted : sorted.slice(0, ORDER_ITEMS_SHOWN);
  const list = chips(shown, null);
  function unfold() {
    unfolded.add(key);
    redraw();
  }
  if (shown.length < items.length)
    list.append(button(".plain", unfold, {}, `and ${whole(items.length - shown.length)} more`));
  return row(
    key,
    h("div.subject.order", h("p", h("b", moment(time)), h("small", ` · ${visible(facts.join(" · "))}`)), list),
  );
}
