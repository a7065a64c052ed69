// The live rules, in plain words.

import { ask } from "../answers.js";
import { choice } from "../controls.js";
import { panel } from "../panel.js";
import * as place from "../place.js";
import { ruleList, ruleTable } from "../rows.js";
import { basis, slice } from "../slice.js";
import { toolbar } from "../toolbar.js";

export const title = "Rules";

const SORTS = [
  ["Most baskets beyond chance", "leverage"],
  ["Most times the usual rate", "lift"],
  ["Most of the time", "confidence"],
  ["Most baskets", "count"],
];
const CONFIDENCES = [
  ["Any share of the time", null],
  ...[25, 50, 75].map((least) => [`${least}% of the time or more`, `${least / 100}`]),
];
// With a low threshold, a shop with large orders has millions of rules to rank.
const THRESHOLDS = [
  ["The commonest sets", null],
  ...["200", "50", "10"].map((least) => [`Sets in ${least}+ baskets`, least]),
];

/** Rules worth reading: the items attract each other, and no simpler rule does as well. */
export const TELLING = { sort: "leverage", min_lift: 1, include_redundant: false };

export function draw() {
  const sort = choice("Sort by", "sort", SORTS);
  const confidence = choice("They also buy it", "confidence", CONFIDENCES);
  const seen = choice("Look among", "seen", THRESHOLDS);
  const filters = {
    sort: sort.value,
    min_confidence: confidence.value,
    min_count: seen.value,
    contains: place.list("item"),
  };
  const question = ask("rules", { ...slice(), ...TELLING, ...filters, limit: place.rows("rules", 15) });
  const head = {
    id: "rules",
    title: "What goes with what",
    about: ["A rule is left out when a simpler one does as well.", question.answer && basis(question.answer)],
    tools: [sort.menu, confidence.menu, seen.menu],
    csv: ["rules", ruleTable],
  };
  return [toolbar(), panel(head, question, (answer) => ruleList("rules", answer))];
}
