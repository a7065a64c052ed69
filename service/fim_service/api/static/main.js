// The frame of the page. It draws the chosen view again whenever anything changes.
//
// A view has a `title`, and a `draw()` that builds it from the address and the answers so far.

import { drawWithAnswers, isLocked, poll, pollAfresh, service } from "./answers.js";
import { condition, troubleNotices } from "./condition.js";
import { button, dismissOutcome, outcomeNotice } from "./controls.js";
import { byId, fill, h, redraw } from "./dom.js";
import { empty } from "./panel.js";
import * as place from "./place.js";
import { forgetToken, hasToken, keepToken } from "./service.js";
import * as cart from "./views/cart.js";
import * as compare from "./views/compare.js";
import * as health from "./views/health.js";
import * as upload from "./views/import.js";
import * as map from "./views/map.js";
import * as now from "./views/now.js";
import * as product from "./views/product.js";
import * as rules from "./views/rules.js";
import * as snapshots from "./views/snapshots.js";
import { plural } from "./words.js";

const VIEWS = { now, product, rules, map, compare, cart, snapshots, import: upload, health };

const viewName = () => (Object.hasOwn(VIEWS, place.value("view")) ? place.value("view") : "now");

function content() {
  const { status } = service;
  if (isLocked()) return signIn();
  if (!status) return null;
  if (viewName() === "health") return health.draw();
  if (!status.known)
    return h("section.card", empty("Unknown until the store answers", "the page fills in by itself once it does"));
  return status.journalled ? VIEWS[viewName()].draw() : upload.draw();
}

function signIn() {
  function onsubmit(event) {
    event.preventDefault();
    keepToken(byId("token").value.trim());
    event.target.reset();
    pollAfresh();
  }
  const box = h("input", { id: "token", type: "password", autocomplete: "off", required: true });
  return h(
    "form.card.narrow",
    { id: "sign-in", onsubmit },
    h("h2", "This service needs a token"),
    h("p.quiet", "Enter its API token or its read token. It is kept until you close this tab."),
    h("div.controls", h("label.grow", "Token", box), h("button.primary", "Open")),
    hasToken() && h("p.bad", { role: "alert" }, "That token was not accepted."),
  );
}

function signOut() {
  forgetToken();
  // Nothing that the token has fetched is left behind.
  location.reload();
}

function togglePause() {
  service.isPaused = !service.isPaused;
  pollAfresh();
}

function tools() {
  const [tone, word] = condition();
  return [
    h(`a.condition.${tone}`, { id: "condition", href: place.linkTo({ view: "health" }) }, word),
    button("", togglePause, {}, service.isPaused ? "Resume" : "Pause"),
    hasToken() && !isLocked() && button("", signOut, { title: "Forget the token, or enter another" }, "Sign out"),
  ];
}

function footer() {
  const { status, failure } = service;
  const facts =
    status?.known &&
    !failure &&
    `${plural(status.window.baskets, "basket")} counted · Their times are in ${status.timezone} · `;
  return [facts, h("a", { href: "docs" }, "API reference")];
}

function draw() {
  const tab = ([view, { title }]) =>
    h("a", { href: place.linkTo({ view }), "aria-current": view === viewName() && "page" }, title);
  fill(byId("views"), Object.entries(VIEWS).map(tab));
  fill(byId("tools"), tools());
  fill(byId("notices"), troubleNotices());
  fill(byId("outcome"), outcomeNotice());
  fill(byId("footer"), footer());
  const wasLocked = Boolean(byId("token"));
  drawWithAnswers(() => fill(byId("view"), content()));
  if (!wasLocked) byId("token")?.focus();
  document.title = `${VIEWS[viewName()].title} · fim-stream`;
}

let isDrawDue = false;
addEventListener("redraw", () => {
  if (isDrawDue) return;
  isDrawDue = true;
  queueMicrotask(() => {
    isDrawDue = false;
    draw();
  });
});

const subject = () => JSON.stringify([viewName(), place.list("of")]);
let lastSubject = subject();

addEventListener("popstate", () => {
  if (subject() !== lastSubject) scrollTo(0, 0);
  lastSubject = subject();
  dismissOutcome();
  pollAfresh();
});

// The first click of two changes the page, so the second would land on something else.
function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.closest("main a, main button")) return;
  event.preventDefault();
  event.stopPropagation();
}

addEventListener("click", ignoreSecondClick, { capture: true });
document.addEventListener("visibilitychange", () => (service.isPaused ? redraw() : poll()));

pollAfresh();
