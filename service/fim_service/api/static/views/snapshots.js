// The snapshots that are kept, and one of them in full.

import { action, byId, fill, h } from "../dom.js";
import * as place from "../place.js";
import { chips, empty, figure, itemsetList, row, ruleList } from "../rows.js";
import { get, post } from "../service.js";
import { moment, percent, plural, sentence, whole } from "../words.js";

const CHANGES = { appeared: ["Appeared", "up"], rose: ["Rose", "up"], fell: ["Fell", "down"], vanished: ["Vanished", "down"] };
const CHANGES_SHOWN = 6;
const QUERIES = {
  itemsets: { min_size: 2 },
  rules: { sort: "leverage", min_lift: 1, include_redundant: false },
  changes: { min_size: 2 },
};

export const isSearchable = true;

let shownId = null;
/** A snapshot never changes, so the same question is not asked twice in a row. */
let last = {};

const query = (part) => ({ ...QUERIES[part], contains: place.list("item") });

export const downloads = {
  snapshot() {
    const part = place.choice("part");
    return [`snapshot-${shownId}-${part}`, `snapshots/${shownId}/${part}`, query(part)];
  },
};

export const actions = {
  open: (id) => place.go({ snapshot: id }),
  async take() {
    byId("take").textContent = "Taking…";
    try {
      const { id } = await post("snapshots", { wait: true });
      place.go({ snapshot: id ?? [] });
    } finally {
      byId("take").textContent = "Take one now";
    }
  },
};

export async function load() {
  const { snapshots } = await get("snapshots");
  const done = snapshots.filter(({ state, slice }) => state === "done" && !slice);
  const chosen = snapshots.find(({ id }) => `${id}` === place.value("snapshot")) ?? done[0] ?? snapshots[0];
  const part = place.choice("part");
  const content = chosen && (await contentOf(chosen, part, done.some(({ id }) => id < chosen.id)));
  return () => {
    shownId = chosen?.id;
    fill(byId("snapshot-list"), snapshotList(snapshots));
    byId("snapshot-card").hidden = !chosen;
    if (!chosen) return;
    byId("snapshot-csv").hidden = part === "changes" || chosen.state !== "done";
    fill(byId("snapshot-title"), h("h2", `Snapshot ${chosen.id}`), h("p.quiet", summary(chosen)));
    fill(byId("snapshot"), content, chosen.notes.map((note) => h("p.footnote", sentence(note))));
  };
}

async function contentOf({ id, state, error, started_at }, part, hasEarlier) {
  if (state === "running") return empty("Still running", "it will show here when it is done");
  if (state === "failed") return empty("This snapshot failed", error);
  if (part === "changes" && !hasEarlier) {
    return empty("Nothing to compare it with", "no earlier result is kept");
  }
  const parameters = { ...query(part), limit: part === "changes" ? CHANGES_SHOWN : place.rowsWanted() };
  const key = JSON.stringify([id, started_at, part, parameters]);
  if (last.key !== key) last = { key, answer: await get(`snapshots/${id}/${part}`, parameters) };
  return { itemsets: itemsetList, rules: ruleList, changes: changeLists }[part](last.answer);
}

function sliceWords({ where, from, to, level, across }) {
  const period = [from && `from ${moment(from)}`, to && `before ${moment(to)}`];
  return [...where, ...period, level && `by ${level}`, across && `across ${across}`].filter(Boolean).join(", ");
}

function summary({ state, baskets, as_of, slice, min_counts, started_at }) {
  if (state !== "done") return `Started ${moment(started_at)}`;
  const raised = min_counts.flatMap((count, smaller) =>
    count > min_counts[smaller - 1] ? `, ${whole(count)} from ${smaller + 1} items` : [],
  );
  const thresholds = `sets in at least ${whole(min_counts[0])} of them${raised.join("")}`;
  const which = slice ? `· ${sliceWords(slice)}` : `up to ${moment(as_of)}`;
  return `${plural(baskets, "basket")} ${which} · ${thresholds}`;
}

function snapshotList(snapshots) {
  if (!snapshots.length) return empty("No snapshots yet", "the service takes them as it goes, or take one now");
  const entry = ({ id, state, started_at, baskets }) =>
    action(
      "",
      "open",
      id,
      { "aria-current": id === shownId },
      h("span", h("b", `#${id}`), " ", moment(started_at)),
      h(state === "failed" ? "small.bad" : "small", state === "done" ? plural(baskets, "basket") : state),
    );
  return h("div.entries", snapshots.map(entry));
}

function changeLists(answer) {
  const share = (support) => (support === null ? "rare" : percent(support));
  const line = ({ items, support_before: before, support_after: after }) =>
    row(items, chips(items), figure(share(after), `was ${share(before)}`));
  const lists = Object.entries(CHANGES)
    .filter(([name]) => answer[name].length)
    .map(([name, [title, direction]]) =>
      h(
        "section",
        h("h3", title, " ", h("small", plural(answer.totals[name], "set"))),
        h(`ol.rows.${direction}`, answer[name].map(line)),
      ),
    );
  const period = ({ baskets, earliest, latest }) =>
    plural(baskets, "basket") + (earliest ? ` from ${moment(earliest)} to ${moment(latest)}` : "");
  const since = `snapshot ${answer.since.id}: ${period(answer.snapshot)} against ${period(answer.since)}`;
  const leftOut = answer.uncertain
    ? `, leaving out ${plural(answer.uncertain, "set")} that cannot be counted in one of the two`
    : "";
  if (!lists.length) return empty("Nothing changed", `compared with ${since}${leftOut}`);
  return [h("p.footnote", `Share of baskets, compared with ${since}${leftOut}.`), h("div.columns", lists)];
}
