// What changed from one snapshot to another.

import { itemColumns, percentage } from "../csv.js";
import { h } from "../dom.js";
import { empty, footnote, paging } from "../panel.js";
import { chips, figure, row } from "../rows.js";
import { percent, plural, stretch } from "../words.js";

const CHANGES = {
  rose: ["Rose", "up"],
  fell: ["Fell", "down"],
  appeared: ["Appeared", "up"],
  vanished: ["Vanished", "down"],
};
/** With this many times fewer baskets on one side, many sets are absent from it by chance. */
const UNEVEN = 4;

export const coverage = ({ baskets, earliest, latest }) =>
  plural(baskets, "basket") + (earliest ? `, ${stretch(earliest, latest)}` : "");

export function changeLists(id, answer) {
  const { snapshot, since, totals, uncertain, reason } = answer;
  const share = (support) => (support === null ? "rare" : percent(support));
  const line = ({ items, support_before: before, support_after: after }) =>
    row(items, chips(items, snapshot.slice?.level ?? null), figure(share(after), `was ${share(before)}`));
  const kinds = Object.entries(CHANGES).filter(([kind]) => answer[kind].length);
  const lists = kinds.map(([kind, [title, direction]]) =>
    h(
      "section",
      { "data-key": kind },
      h("h3", title, " ", h("small", plural(totals[kind], "set"))),
      h(`ol.rows.${direction}`, answer[kind].map(line)),
      totals[kind] > answer[kind].length && paging(id, answer[kind].length, { total: totals[kind] }),
    ),
  );
  const isUneven = Math.max(snapshot.baskets, since.baskets) > UNEVEN * Math.min(snapshot.baskets, since.baskets);
  return [
    footnote(`share of baskets in #${snapshot.id} (${coverage(snapshot)}), against #${since.id} (${coverage(since)})`),
    isUneven &&
      h(
        "p.footnote.warn",
        "One has far fewer baskets, so it lacks many sets by chance. Compare lists only what chance does not explain.",
      ),
    lists.length ? h("div.columns", lists) : empty("Nothing changed"),
    uncertain > 0 && footnote(`${plural(uncertain, "set")} cannot be counted in one of the two, and are not listed`),
    footnote(reason),
  ];
}

export const changeTable = (answer) =>
  Object.entries(CHANGES).flatMap(([kind, [title]]) =>
    answer[kind].map((set) => ({
      Change: title,
      ...itemColumns("Items", set.items),
      "Baskets before": set.count_before,
      "Baskets after": set.count_after,
      "% of baskets before": percentage(set.support_before),
      "% of baskets after": percentage(set.support_after),
    })),
  );
