// The snapshots that are kept, and one of them in full.

import { ask, service } from "../answers.js";
import { choice, task } from "../controls.js";
import { h } from "../dom.js";
import { empty, footnote, heading, panel } from "../panel.js";
import * as place from "../place.js";
import { itemsetList, itemsetTable, ruleList, ruleTable } from "../rows.js";
import { post } from "../service.js";
import { isSliced, slice, sliceInWords } from "../slice.js";
import { toolbar } from "../toolbar.js";
import { localTime, plural, whole } from "../words.js";
import { TELLING } from "./rules.js";
import { changeLists, changeTable, coverage } from "./snapshot_changes.js";

export const title = "Snapshots";

const PARTS = [
  ["Top sets", "itemsets"],
  ["Rules", "rules"],
  ["What changed", "changes"],
];

const isDone = ({ state }) => state === "done";
const isRegular = (snapshot) => isDone(snapshot) && !snapshot.slice;

export function draw() {
  const question = ask("snapshots", {}, { version: service.readings });
  const all = question.answer?.snapshots ?? [];
  const wanted = place.value("snapshot");
  const listed = wanted ? all.find(({ id }) => `${id}` === wanted) : (all.find(isRegular) ?? all[0]);
  // It may be newer than the list, so only the service can say that there is none.
  const unlisted = wanted && question.answer && !listed && ask(`snapshots/${encodeURIComponent(wanted)}`);
  const chosen = listed ?? unlisted?.answer;
  const texts = {
    name: "take",
    selector: ".primary",
    text: isSliced() ? "Take one of this slice" : "Take one now",
    busyText: "Taking…",
  };
  const about = "Stored counts, in which every basket weighs the same. The slice above applies only to a new one.";
  const list = panel({ id: "snapshots", title, about, tools: task(texts, take) }, question, () => entries(all, chosen));
  const missing = unlisted && panel({ id: "snapshot", title: `Snapshot ${wanted}` }, unlisted, () => null);
  return [toolbar(), h("div.columns.aside", list, chosen ? details(chosen, all) : missing)];
}

async function take() {
  const { id } = await post("snapshots", { ...slice(), wait: true });
  if (id === undefined) return "The snapshot has been asked for, and will be listed once it starts.";
  place.go({ snapshot: id, since: null });
}

function entries(snapshots, chosen) {
  if (!snapshots.length) return empty("No snapshots yet", "the service takes them as it goes, or take one now");
  const entry = (snapshot) =>
    h(
      "a",
      {
        href: place.linkTo({ snapshot: snapshot.id, since: null }),
        "data-key": snapshot.id,
        "aria-current": snapshot === chosen,
      },
      h("span", h("b", `#${snapshot.id}`), ` taken ${localTime(snapshot.started_at)}`),
      h(snapshot.state === "failed" ? "small.bad" : "small", isDone(snapshot) ? contents(snapshot) : snapshot.state),
    );
  return h("div.entries", snapshots.map(entry));
}

function contents(snapshot) {
  const which = snapshot.slice && sliceInWords({ ...snapshot.slice, from: null, to: null });
  return [coverage(snapshot), which].filter(Boolean).join(" · ");
}

function leftOut({ min_counts: least, max_size, ignore, missing }) {
  const raised = least.flatMap((count, smaller) =>
    count > least[smaller - 1] ? `, or ${whole(count)} from ${smaller + 1} items on` : [],
  );
  const rare = `sets in fewer than ${plural(least[0], "basket")}${raised.join("")}`;
  const parts = [
    "all other baskets",
    rare,
    `sets of over ${plural(max_size, "item")}`,
    ignore.length > 0 && `the items ${ignore.join(", ")}`,
  ];
  return [footnote(`it leaves out ${parts.filter(Boolean).join("; ")}`), footnote(missing)];
}

function details(snapshot, all) {
  const { id, state, error, started_at, notes } = snapshot;
  const name = `Snapshot ${id}`;
  const card = (...content) => h("section.card", { id: "snapshot" }, content);
  if (state === "running") return card(heading(name), empty("Still running", "it will show here when it is done"));
  if (state === "failed") return card(heading(name), empty("This snapshot failed", error));

  const part = choice("Show", "part", PARTS);
  const show = (filters, table, list, ...tools) => {
    const parameters = { ...filters, contains: place.list("item") };
    const version = [started_at, service.status.catalog?.read_at].join();
    const question = ask(`snapshots/${id}/${part.value}`, parameters, { version });
    const head = {
      id: "snapshot",
      title: name,
      about: contents(snapshot),
      tools: [part.menu, tools],
      csv: [`snapshot ${id} ${part.value}`, table],
    };
    return panel(head, question, (answer) => [list("snapshot", answer), leftOut(snapshot), notes.map(footnote)]);
  };
  if (part.value === "itemsets")
    return show({ min_size: 2, limit: place.rows("snapshot", 15) }, itemsetTable, itemsetList);
  if (part.value === "rules") return show({ ...TELLING, limit: place.rows("snapshot", 15) }, ruleTable, ruleList);

  const others = all.filter((other) => other.id !== id && isDone(other) && other.slice?.level == snapshot.slice?.level);
  const before = others.find((other) => other.id < id && isRegular(other)) ?? others[0];
  const since = place.value("since") ?? (before && `${before.id}`);
  if (!since)
    return card(
      heading(name, contents(snapshot), part.menu),
      empty("Nothing to compare it with", "no other snapshot of its level is kept"),
    );
  const options = others.map((other) => [`#${other.id} · ${contents(other)}`, `${other.id}`]);
  if (!options.some(([, id]) => id === since)) options.push([`#${since}`, since]);
  const baseline = choice(
    "Against",
    "since",
    options.toSorted(([, a], [, b]) => (b === since) - (a === since)),
  );
  return show({ since, min_size: 2, limit: place.rows("snapshot", 6) }, changeTable, changeLists, baseline.menu);
}
