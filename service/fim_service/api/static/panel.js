// A card for one question. It alone says whether the answer is loading, old or failed.

import { button, task } from "./controls.js";
import { saveCsv } from "./csv.js";
import { h } from "./dom.js";
import * as place from "./place.js";
import { localTime, plural, sentence, whole } from "./words.js";

export const empty = (title, reason) => h("div.empty", h("b", title), reason && h("p", sentence(reason)));
export const footnote = (text) => text && h("p.footnote", sentence(text));

/** `about` is a line, or several. */
export const heading = (title, about, ...tools) =>
  h(
    "div.heading",
    h(
      "div",
      h("h2", title),
      [about].flat().map((line) => line && h("p.quiet", line)),
    ),
    h("div.controls", tools),
  );

/** `draw(answer)` gives the content. `csv` is `[name, table]`, as `saveCsv` takes them. */
export function panel({ id, title, about, tools, csv }, question, draw) {
  const save = csv && question.answer && csvButton(id, question, ...csv);
  return h("section.card", { id }, heading(title, about, tools, save), result(question, draw));
}

function csvButton(id, question, name, table) {
  const texts = { name: id, text: "CSV", busyText: "Saving…", label: `Save ${name} as CSV` };
  return task(texts, () => saveCsv(question, name, table));
}

export function result(question, draw) {
  const { answer, error, isOld } = question;
  const waiting = error ? empty("Could not load this", error.message) : h("p.loading", "Loading…");
  return h(
    `div.result${isOld ? ".old" : ""}`,
    { tabindex: -1, "aria-busy": question.isLoading },
    isOld && h("p.stamp", age(question)),
    h("div.content", answer ? draw(answer) : waiting),
  );
}

function age({ answer, currentAt, error }) {
  const count = answer.window ? `, with ${plural(answer.window.baskets, "basket")} counted` : "";
  return `As of ${localTime(currentAt)}${count}. ${error ? sentence(error.message) : ""}`;
}

/** How much of a list is shown, and the way to more. */
export function paging(id, shown, { total, more: isOpenEnded }) {
  const isCut = shown < total;
  const canGrow = isCut && shown < place.MOST_ROWS_SHOWN;
  const extent = isOpenEnded ? `The top ${whole(shown)}` : `${whole(shown)} of ${whole(total)}`;
  return h(
    "div.more",
    h("span.quiet", extent, isCut && !canGrow && ". The CSV has more."),
    canGrow && button("", () => place.showRows(id, shown * 3), {}, "Show more"),
  );
}
