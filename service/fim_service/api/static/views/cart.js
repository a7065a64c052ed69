// A cart to try, and what the service recommends for it.

import { action, byId, fill, h } from "../dom.js";
import { nameOf } from "../labels.js";
import * as place from "../place.js";
import { chip, empty, figure, row } from "../rows.js";
import { get } from "../service.js";
import { percent, plural, range, times } from "../words.js";

export const actions = { add: (item) => place.add("cart", item) };

export async function load() {
  const item = place.list("cart");
  if (!item.length) return invite(await get("itemsets", { max_size: 1, limit: 8 }));
  const [answer, cart] = await Promise.all([get("recommendations", { item }), get("itemset", { item })]);
  return () => {
    fill(byId("cart-facts"), cart.listed && h("p.footnote", howCommon(cart)));
    fill(byId("recommendations"), recommendationList(answer));
  };
}

const invite = ({ itemsets }) => () => {
  const popular = h("div.chips", itemsets.map(({ items }) => chip(items[0], "add")));
  fill(byId("cart-facts"), h("p.footnote", "Or start with a best seller:"), popular);
  fill(byId("recommendations"), empty("The cart is empty", "add an item to see what goes with it"));
};

function howCommon({ items, support, count_max, window }) {
  const share = range(support, count_max / window.weight, percent);
  return `${share} of recent baskets hold ${items.length > 1 ? "all of these" : "this"}.`;
}

// Within two standard deviations of the count that a lift of 1 would give.
const couldBeChance = (count, lift) => count - count / lift < 2 * Math.sqrt(count / lift);

function recommendationList({ recommendations, reason }) {
  if (!recommendations.length) return empty("Nothing to suggest", reason);
  const rows = recommendations.map(({ item, because, confidence, lift, count }) => {
    const causes = because.map((cause, at) => [at > 0 && " and ", h("bdi", nameOf(cause))]);
    return row(
      item,
      h(
        "div.subject",
        h("span", h("b", h("bdi", nameOf(item))), couldBeChance(count, lift) && h("small.warn", " could be chance")),
        h("small", "Goes with ", causes, ` · seen together in ${plural(count, "basket")}`),
      ),
      figure(percent(confidence), "also buy it"),
      figure(times(lift), "the usual rate"),
      action("", "add", item, { "aria-label": `Add ${nameOf(item)}` }, "Add"),
    );
  });
  return h("ol.rows.rules", rows);
}
