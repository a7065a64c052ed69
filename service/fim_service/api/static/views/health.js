// The service's status in full.

import { bar } from "../charts.js";
import { halfLife } from "../condition.js";
import { byId, fill, h } from "../dom.js";
import { duration, megabytes, moment, number, percent, plural, visible, whole } from "../words.js";

export async function load(status) {
  const cards = [intake, counter, audit, history, setAside, worker].map((card) => card(status));
  return () => fill(byId("health"), h("div.tiles", cards));
}

function card(title, headline, facts, ...rest) {
  const lines = Object.entries(facts)
    .filter(([, value]) => value)
    .map(([name, value]) => h("div", h("dt", name), h("dd", visible(value))));
  return h("section.card", h("h2", title), headline, h("dl", lines), rest);
}

const headline = (text, tone = "plain") => h(`p.headline.${tone}`, text);

const intake = ({ window, last_basket_age_seconds: age, uncounted, lag, topic }) =>
  card("Intake", headline(plural(window.baskets, "basket")), {
    "Last one arrived": age === null ? "never" : `${duration(age)} ago`,
    "Stored, not yet counted": whole(uncounted),
    "Waiting in the topic": lag !== null && whole(lag),
    Source: topic ? `HTTP and the topic ${topic}` : "HTTP",
  });

const counter = ({ window, memory_bytes: used, memory_budget_bytes: budget, gate }) =>
  card(
    "Counter",
    headline(`${plural(window.tracked, "set")} tracked`),
    {
      "Half-life": halfLife(window),
      "Largest set": plural(window.max_size, "item"),
      "Count needed to start a set": gate > 0 && number(gate),
      Memory: `${megabytes(used)} of ${megabytes(budget)}`,
    },
    bar(used, used, budget),
  );

function audit({ audit }) {
  const purpose = h("p.footnote", "Each snapshot brings a check of the live counts against exact ones.");
  if (!audit) return card("Audit", headline("Not run yet"), {}, purpose);
  if (audit.broken_bounds === null) {
    return card("Audit", headline("Could not run", "warn"), { Tried: moment(audit.at), Why: audit.reason });
  }
  const sizes = audit.sizes.map(({ size, recall, frequent, min_count }) => [
    `Sets of ${size} from ${number(min_count)} baskets`,
    `${percent(recall)} of ${whole(frequent)} in the counter`,
  ]);
  const verdict = audit.broken_bounds
    ? headline(plural(audit.broken_bounds, "broken bound"), "bad")
    : headline("All bounds hold", "good");
  return card("Audit", verdict, {
    Checked: moment(audit.at),
    ...Object.fromEntries(sizes),
    "Largest error in a count": number(Math.round(audit.largest_error * 100) / 100),
  });
}

const history = ({ history, snapshot }) =>
  card(
    "History",
    headline(plural(history.files, "file")),
    {
      "Baskets in files": whole(history.end - history.start),
      Journal: megabytes(history.journal_bytes),
      "Latest snapshot": snapshot ? `${snapshot.state}, ${moment(snapshot.started_at)}` : "none",
    },
    snapshot?.error && h("p.footnote.bad", visible(snapshot.error)),
  );

const setAside = (status) =>
  card(
    "Irregular input",
    headline(`${plural(status.dead_letters, "message")} rejected`, status.dead_letters ? "warn" : "plain"),
    {
      "Duplicates, counted once": whole(status.duplicates),
      "Late baskets": whole(status.late_baskets),
      "Very long baskets": whole(status.long_baskets),
      "Times in the future": whole(status.future_times),
    },
    status.dead_letters > 0 && h("p.footnote", "The reasons are at ", h("code", "/v1/dead-letters"), "."),
  );

const worker = ({ ready, stream, role, owner, store }) =>
  card("This process", ready ? headline("Ready", "good") : headline("Not ready", "bad"), {
    Stream: stream,
    Role: role,
    Owner: owner,
    Store: { redis: "Redis", sqlite: "SQLite" }[store],
  });
