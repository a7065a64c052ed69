// Buttons and menus, and what became of the last thing that a button asked of the service.

import { pollAfresh, service } from "./answers.js";
import { h, redraw } from "./dom.js";
import * as place from "./place.js";
import { asFailure } from "./service.js";
import { localTime, sentence } from "./words.js";

export const button = (selector, onclick, attributes, ...children) =>
  h(`button${selector}`, { type: "button", onclick, ...attributes }, children);

export const link = (selector, changes, ...children) => h(`a${selector}`, { href: place.linkTo(changes) }, children);

/**
 * Options are `[text, changes to the address]`. The chosen one is that which the address matches,
 * or else the one at `otherwise`.
 */
export function menu(label, options, otherwise = 0) {
  const holds = ([name, values]) => JSON.stringify(place.list(name)) === JSON.stringify([values ?? []].flat());
  const found = options.findIndex(([, changes]) => Object.entries(changes).every(holds));
  const chosen = found < 0 ? otherwise : found;
  const onchange = ({ target }) => place.go(options[target.selectedIndex][1]);
  const choices = options.map(([text], at) => h("option", { selected: at === chosen }, text));
  return h("label", { "data-key": label }, h("span", label), h("select", { onchange }, choices));
}

/** A menu for one part of the address, from `[text, value]`, and its value: by default the first. */
export function choice(label, name, options) {
  const [, value] = options.find(([, value]) => value === place.value(name)) ?? options[0];
  return {
    value,
    menu: menu(
      label,
      options.map(([text, value]) => [text, { [name]: value }]),
    ),
  };
}

const running = new Set();
let outcome = null;

/** A button for work that takes a while. `work` may return a message for the user. */
export function task({ name, text, busyText, selector = "", label }, work) {
  async function run() {
    if (running.has(name)) return;
    running.add(name);
    outcome = null;
    redraw();
    try {
      const result = await work().catch(asFailure);
      if (result) outcome = { at: Date.now(), result };
    } finally {
      running.delete(name);
      pollAfresh();
    }
  }
  const isBusy = running.has(name);
  return button(selector, run, { "aria-label": label, "aria-disabled": isBusy }, isBusy ? busyText : text);
}

export function dismissOutcome() {
  outcome = null;
  redraw();
}

export function outcomeNotice() {
  if (!outcome || outcome.at < service.backAt) return null;
  const { at, result } = outcome;
  const hasFailed = result instanceof Error;
  const text = hasFailed ? `That did not work at ${localTime(at)}. ${sentence(result.message)}` : result;
  return notice(hasFailed ? "bad" : "plain", text, dismissOutcome);
}

export const notice = (tone, text, dismiss) =>
  h(`p.notice.${tone}`, h("span", text), dismiss && button("", dismiss, {}, "Dismiss"));
