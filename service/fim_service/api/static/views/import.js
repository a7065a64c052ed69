// Adding a file of orders: see how it is read, then publish it. An empty service opens on this.

import { ask, pollAfresh, service } from "../answers.js";
import { button, link } from "../controls.js";
import { byId, h, redraw } from "../dom.js";
import { empty, panel } from "../panel.js";
import * as place from "../place.js";
import { figure, row } from "../rows.js";
import { asFailure, hasToken, post } from "../service.js";
import { localTime, megabytes, visible, whole } from "../words.js";
import { filteredFacts, rejections } from "./health.js";

export const title = "Import";

const MOST_BYTES = 64 * 2 ** 20;

/** The chosen file and its options, its `step`, and then the service's `answer` or a `problem`. */
let upload = null;

async function send(file, options, isDryRun) {
  const mine = (upload = { file, options, step: isDryRun ? "reading" : "publishing" });
  // Or the first baskets would take the page away from the report.
  if (place.value("view") !== "import") place.go({ view: "import" });
  redraw();
  const outcome =
    file.size > MOST_BYTES
      ? new Error(
          `it has ${megabytes(file.size)}, and the page takes ${megabytes(MOST_BYTES)}: compress it, or use fim publish`,
        )
      : await post("imports", { name: file.name, options: options || null, dry_run: isDryRun }, file).catch(asFailure);
  if (outcome instanceof Error)
    Object.assign(mine, { step: isDryRun ? "refused" : "stopped", problem: outcome.message });
  else Object.assign(mine, { step: isDryRun ? "read" : "published", answer: outcome });
  pollAfresh();
}

function choose([file]) {
  if (file && upload?.step !== "publishing") send(file, "", true);
}

addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
addEventListener("drop", (event) => {
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  choose(event.dataTransfer.files);
});

export function draw() {
  const { status } = service;
  const isFirst = !status.journalled;
  function onchange({ target }) {
    choose(target.files);
    target.value = "";
  }
  const card = h(
    "section.card.narrow",
    { id: "import" },
    h("h2", isFirst ? "No baskets yet" : "Add a file of orders"),
    isFirst && whyNone(status),
    h(
      "label.drop",
      h("b", "Drop an export of your orders here, or choose a file"),
      h(
        "small",
        `CSV, Excel, JSON or Parquet, up to ${megabytes(MOST_BYTES)}. You see how it is read before anything is counted.`,
      ),
      h("input", { type: "file", onchange }),
    ),
    upload ? progress(upload) : otherWays(),
  );
  return [card, isFirst ? rejections() : publishedFiles()];
}

function publishedFiles() {
  const file = ({ id, name, baskets, at }) =>
    row(
      id,
      h("div.subject", h("b", visible(name ?? id)), h("small", localTime(at))),
      figure(whole(baskets), "baskets"),
    );
  return panel({ id: "files", title: "Published files" }, ask("imports", {}, { pace: "detail" }), ({ imports }) =>
    imports.length ? h("ol.rows", imports.toReversed().map(file)) : empty("No file has baskets in the stream"),
  );
}

function whyNone(status) {
  const leftOut = Object.entries(filteredFacts(status)).filter(([, count]) => count);
  return [
    status.topic && h("p", "The service is reading the topic ", h("code", visible(status.topic)), "."),
    status.dead_letters > 0 &&
      h(
        "p.warn",
        `Messages have come, but ${whole(status.dead_letters)} ${status.dead_letters > 1 ? "were" : "was"} rejected. The reasons are below.`,
      ),
    leftOut.map(([what, count]) => h("p.warn", `${visible(what)}: ${count}.`)),
  ];
}

const HEADINGS = {
  reading: (name) => `Reading ${name}…`,
  read: (name) => `This is how ${name} is read`,
  refused: (name) => `${name} was not read`,
  publishing: (name) => `Publishing ${name}…`,
  published: (name) => `${name} is published`,
  stopped: (name) => `Publishing ${name} stopped`,
};

function progress({ file, options, step, answer, problem }) {
  const lines = (text) => text.split("\n").map(visible).join("\n");
  const typed = () => byId("options").value.trim();
  // Only what has been shown is published, so new options are first read with.
  const publish = () => send(file, typed(), typed() !== options);
  return h(
    "div.upload",
    { id: "upload", "aria-live": "polite" },
    h("h3", HEADINGS[step](visible(file.name))),
    problem && h("p.notice.bad", { role: "alert" }, lines(problem)),
    answer &&
      h(
        "ul.notes",
        answer.notes.map((note) => h("li", visible(note))),
      ),
    step === "read" && button(".primary", publish, {}, "Publish"),
    answer && h("pre.report", lines(answer.report)),
    (problem || step === "read") && optionsForm(options, () => send(file, typed(), true)),
    step === "published" && link(".button.primary", { view: "now" }, "See what sells together"),
  );
}

function optionsForm(value, readAgain) {
  function onsubmit(event) {
    event.preventDefault();
    readAgain();
  }
  const box = h("input", {
    id: "options",
    value,
    placeholder: "--basket-column Order",
    spellcheck: "false",
    autocapitalize: "off",
  });
  return h("form.controls", { onsubmit }, h("label.grow", "Options", box), h("button", "Read again"));
}

function otherWays() {
  const url = new URL(".", location).href.slice(0, -1);
  const code = (...lines) => h("pre", lines.filter(Boolean).join(" \\\n  "));
  return [
    h("h3", "Or from a terminal, a file of any size"),
    code(`fim publish orders.csv --url ${url}`, hasToken() && '--token "$TOKEN"'),
    h("h3", "Or one basket"),
    code(
      `curl ${url}/v1/baskets`,
      hasToken() && '-H "Authorization: Bearer $TOKEN"',
      "-H 'Content-Type: application/json'",
      `-d '["milk", "bread"]'`,
    ),
    h("h3", "Or look around a made-up shop first"),
    code("fim demo"),
  ];
}
