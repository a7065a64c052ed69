// What sells with what, as a network, and the same groups as a list.

import { ask } from "../answers.js";
import { choice } from "../controls.js";
import { h } from "../dom.js";
import { nameOf } from "../labels.js";
import { network } from "../network.js";
import { empty, panel } from "../panel.js";
import * as place from "../place.js";
import { chips, row } from "../rows.js";
import { basis, slice } from "../slice.js";
import { toolbar } from "../toolbar.js";
import { plural } from "../words.js";

export const title = "Map";

const isNarrow = matchMedia("(max-width: 40rem)").matches;
const SIZES = (isNarrow ? ["15", "40", "100"] : ["40", "15", "100"]).map((size) => [`The strongest ${size}`, size]);

export function draw() {
  const size = choice("Links", "links", SIZES);
  const contains = place.list("item");
  // A pair has a rule each way. With several items chosen, a link is what goes with all of them.
  const pairs = { max_size: Math.max(2, contains.length + 1), sort: "leverage", min_lift: 1 };
  const question = ask("rules", { ...slice(), ...pairs, contains, limit: pairs.max_size * size.value });
  const head = {
    id: "map",
    title: "What sells with what",
    about: [
      "A larger dot sells more, and a thicker line is more baskets than chance would give. Click either to open it.",
      question.answer && basis(question.answer),
    ],
    tools: size.menu,
  };
  return [toolbar(), panel(head, question, (answer) => content(answer, Number(size.value)))];
}

function content({ rules, reason }, mostLinks) {
  if (!rules.length) return empty("Nothing sells together yet", reason);
  const [supports, links] = [new Map(), new Map()];
  for (const {
    antecedent,
    consequent: [item],
    confidence,
    lift,
    support,
    leverage,
  } of rules) {
    for (const other of antecedent) {
      const items = [item, other].sort();
      if (links.size < mostLinks && !links.has(JSON.stringify(items)))
        links.set(JSON.stringify(items), { items, width: leverage / rules[0].leverage || 0 });
      if (!supports.has(other)) supports.set(other, support / confidence);
    }
    supports.set(item, confidence / lift);
  }
  const groups = connected([...links.values()]);
  const most = Math.max(...groups.flat().map((item) => supports.get(item)));
  const nodes = groups.flatMap((items, group) =>
    items.map((item) => ({ item, group, name: nameOf(item), size: Math.sqrt(supports.get(item) / most) })),
  );
  return [
    network(`${plural(nodes.length, "item")} with ${plural(links.size, "link")}, listed below in groups`, nodes, [
      ...links.values(),
    ]),
    h("h3", "The groups"),
    h(
      "ol.rows",
      groups.map((items) => row(items[0], chips(items))),
    ),
  ];
}

/** The groups of items that links join, that of the first link first. */
function connected(links) {
  const groups = [];
  for (const { items } of links) {
    const [first, ...others] = groups.filter((group) => items.some((item) => group.has(item)));
    if (!first) groups.push(new Set(items));
    for (const item of [...items, ...others.flatMap((group) => [...group])]) first?.add(item);
    for (const group of others) groups.splice(groups.indexOf(group), 1);
  }
  return groups.map((group) => [...group]);
}
