// A cart to try, and what the service recommends for it.

import { ask } from "../answers.js";
import { button, choice } from "../controls.js";
import { h } from "../dom.js";
import { nameOf } from "../labels.js";
import { empty, footnote, heading, panel, result } from "../panel.js";
import { picker } from "../picker.js";
import * as place from "../place.js";
import { partnerList, partnerTable } from "../rows.js";
import { slice, sliceBar } from "../slice.js";
import { percent, range } from "../words.js";

export const title = "Cart";

const SORTS = [
  ["What it makes likelier", null],
  ["What is likeliest", "likely"],
];

export function draw() {
  const item = place.list("cart");
  const cart = h(
    "section.card",
    { id: "cart" },
    heading("Try a cart", "See what a storefront would suggest."),
    picker("cart", "Add an item to the cart"),
    item.length ? result(ask("itemset", { ...slice(), item }), howCommon) : bestSellers(),
  );
  const invitation = h("section.card", empty("The cart is empty", "add an item to see what goes with it"));
  return [h("div.toolbar", sliceBar()), h("div.columns.aside", cart, item.length ? suggestions(item) : invitation)];
}

function bestSellers() {
  const adder = ({ items: [item] }) =>
    button(".chip", () => place.add("cart", item), { "data-key": item }, nameOf(item));
  return result(ask("itemsets", { ...slice(), max_size: 1, limit: 8 }), ({ itemsets, reason }) =>
    itemsets.length
      ? [h("p.footnote", "Or start with a best seller:"), h("div.chips", itemsets.map(adder))]
      : footnote(reason),
  );
}

function howCommon({ items, listed, support, count_max, window }) {
  if (!listed) return null;
  const share = range(support, count_max / window.weight, percent);
  return footnote(`${share} of baskets hold ${items.length > 1 ? "all of these" : "this"}`);
}

function suggestions(item) {
  const sort = choice("Suggest", "suggest", SORTS);
  const question = ask("recommendations", { ...slice(), item, sort: sort.value, fill: sort.value && true, limit: 10 });
  const adder = (item) => button("", () => place.add("cart", item), { "aria-label": `Add ${nameOf(item)}` }, "Add");
  const head = { id: "suggestions", title: "Goes well with it", tools: sort.menu, csv: ["suggestions", partnerTable] };
  return panel(head, question, (answer) => [
    answer.unknown.length > 0 &&
      h(
        "p.footnote.warn",
        `Passed over, since none of these baskets has it: ${answer.unknown.map(nameOf).join(", ")}.`,
      ),
    partnerList(answer, item, adder),
  ]);
}
