// The service's status in full, and the messages that it has rejected.

import { ask, service } from "../answers.js";
import { h } from "../dom.js";
import { paging, panel } from "../panel.js";
import * as place from "../place.js";
import { bar, row } from "../rows.js";
import { halfLife } from "../slice.js";
import { duration, localTime, megabytes, number, percent, plural, sentence, visible, whole } from "../words.js";

export const title = "Health";

const REJECTIONS_KEPT = 1000;
const FILTERS = {
  where: "Left out by --where",
  returns: "Left out as returns",
  max_basket_items: "Left out by --max-basket-items",
  tombstones: "Left out as tombstones",
  changes_without_order: "Changes to orders that the stream does not have",
  returned_lines: "Returned lines left out",
};
const ROLES = {
  owner: "Owner: it takes baskets",
  standby: "Standby: it takes over if the owner stops",
  api: "Replica: it only answers queries",
};

export function draw() {
  const { status, failure, seenAt } = service;
  const unknown = (name) =>
    card(name, headline("Unknown", "idle"), {}, h("p.footnote", "The store has not answered yet."));
  const cards = Object.entries({
    Intake: intake,
    Counter: counter,
    Audit: audit,
    History: history,
    "Irregular input": setAside,
  });
  const tiles = h(
    "div.tiles.content",
    cards.map(([name, make]) => (status.known ? card(name, ...make(status)) : unknown(name))),
    worker(status),
  );
  return [
    h(`div.health${failure ? ".old" : ""}`, failure && h("p.stamp", `As of ${localTime(seenAt)}.`), tiles),
    rejections(),
  ];
}

const factList = (facts) =>
  h(
    "dl",
    Object.entries(facts).map(([name, value]) => value && h("div", h("dt", visible(name)), h("dd", visible(value)))),
  );

const card = (title, headline, facts, ...rest) =>
  h("section.card", { "data-key": title }, h("h2.label", title), headline, factList(facts), rest);
const headline = (text, tone = "plain") => h(`p.headline.${tone}`, text);
const ifAny = (count) => count > 0 && whole(count);

const intake = ({ window, last_basket_age_seconds: age, uncounted, lag, topic, retracted, open_groups }) => [
  headline(plural(window.baskets, "basket")),
  {
    "Last one arrived": age === null ? "never" : `${duration(age)} ago`,
    "Stored, not yet counted": whole(uncounted),
    "Waiting in the topic": lag !== null && whole(lag),
    "Waiting for more lines": ifAny(open_groups),
    "Taken back": ifAny(retracted),
    Source: topic ? `HTTP and the topic ${topic}` : "HTTP",
  },
];

const counter = ({ window, memory_bytes: used, memory_budget_bytes: budget, gate }) => [
  headline(`${plural(window.tracked, "set")} tracked`),
  {
    "Half-life": halfLife(window),
    "Largest set": plural(window.max_size, "item"),
    "Count needed to start a set": gate > 0 && number(gate),
    Memory: `${megabytes(used)} of ${megabytes(budget)}`,
  },
  bar(used, budget),
];

function audit({ audit }) {
  if (!audit)
    return [
      headline("Not run yet"),
      {},
      h("p.footnote", "Each snapshot brings a check of the live counts against exact ones."),
    ];
  if (audit.broken_bounds === null)
    return [headline("Could not run", "warn"), { Tried: localTime(audit.at) }, h("p.footnote", sentence(audit.reason))];
  const sizes = audit.sizes.map(({ size, recall, frequent, min_count }) => [
    `Sets of ${size}, in ${number(min_count)}+`,
    `${percent(recall)} of ${whole(frequent)} found`,
  ]);
  return [
    audit.broken_bounds
      ? headline(plural(audit.broken_bounds, "broken bound"), "bad")
      : headline("All bounds held", "good"),
    {
      Checked: `${localTime(audit.at)}, at ${plural(audit.baskets, "basket")}`,
      ...Object.fromEntries(sizes),
      "Largest error in a count": number(Math.round(audit.largest_error * 100) / 100),
    },
  ];
}

const history = ({ history, snapshot }) => [
  headline(plural(history.files, "file")),
  {
    "Baskets in files": whole(history.end - history.start),
    Journal: megabytes(history.journal_bytes),
    "Latest snapshot": snapshot ? `${snapshot.state}, ${localTime(snapshot.started_at)}` : "none",
  },
  snapshot?.error && h("p.footnote.bad", visible(snapshot.error)),
];

/** The messages that the settings have left out, or that lacked a path. */
export const filteredFacts = ({ filtered, missing_paths }) =>
  Object.fromEntries([
    ...Object.entries(filtered).map(([name, count]) => [FILTERS[name] ?? name, ifAny(count)]),
    ...Object.entries(missing_paths).map(([path, count]) => [`Messages without ${path}`, ifAny(count)]),
  ]);

const setAside = (status) => [
  headline(`${plural(status.dead_letters, "message")} rejected`, status.dead_letters ? "warn" : "plain"),
  {
    ...filteredFacts(status),
    "Duplicates, counted once": whole(status.duplicates),
    "Orders corrected": ifAny(status.corrected),
    "Late baskets": whole(status.late_baskets),
    "Lines after their order closed": ifAny(status.late_lines),
    "Orders closed early": ifAny(status.groups_closed_early),
    "Very long baskets": whole(status.long_baskets),
    "Times in the future": whole(status.future_times),
  },
];

const worker = ({ ready, stream, role, owner, store, catalog }) =>
  card("This process", ready ? headline("Ready", "good") : headline("Not ready", "bad"), {
    Stream: stream,
    Role: ROLES[role],
    Owner: owner,
    Store: { redis: "Redis", sqlite: "SQLite" }[store],
    Catalogue: catalog && `${plural(catalog.items, "item")}, read ${localTime(catalog.read_at)}`,
  });

/** The latest rejected messages with their reasons, if there are any. */
export function rejections() {
  const count = service.status.dead_letters;
  if (!count) return null;
  const question = ask("dead-letters", { limit: place.rows("rejections", 5) }, { version: count });
  const head = { id: "rejections", title: `${plural(count, "message")} rejected`, about: "The latest come first." };
  return panel(head, question, (answer) => [
    h("ol.rows", answer.dead_letters.map(rejection)),
    paging("rejections", answer.dead_letters.length, { total: Math.min(answer.total, REJECTIONS_KEPT) }),
  ]);
}

function rejection({ reason, origin, at, message, partition, offset, line }) {
  const where = origin === "kafka" ? `partition ${partition}, offset ${offset}` : `line ${line} of a POST`;
  return row(
    [at, where],
    h(
      "div.subject",
      h("p", h("b", sentence(reason)), h("small", ` ${localTime(at)}, ${where}`)),
      h("pre", visible(message)),
    ),
  );
}
