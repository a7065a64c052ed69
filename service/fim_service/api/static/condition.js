// The service's condition at a glance: a word for the header, and a notice for each trouble.

import { isLocked, service } from "./answers.js";
import { notice } from "./controls.js";
import { redraw } from "./dom.js";
import { localTime, plural, sentence, whole } from "./words.js";

const QUIET_SECONDS = 300;

/** What is wrong, the worst first: a tone, a word, a full notice, and perhaps how to dismiss it. */
function troubles() {
  const { status, failure, seenAt, loss } = service;
  if (isLocked()) return [["idle", "Locked"]];
  if (failure) {
    const last = seenAt ? `It last answered at ${localTime(seenAt)}. ` : "";
    return [["bad", failure.status ? "Error" : "Unreachable", `${sentence(failure.message)} ${last}Trying again.`]];
  }
  if (!status) return [["idle", "Connecting"]];
  const { known, window, audit, waiting_for: waiting, damaged, rejecting, uncounted, lag, catalog } = status;
  const why = waiting.map(sentence).join(" ");
  if (!known) return [["warn", "Waiting", `The service is not ready yet. ${why}`]];
  const behind = uncounted + (lag ?? 0);
  return [
    loss && ["bad", "Baskets lost", lossInWords(loss), dismissLoss],
    audit?.broken_bounds > 0 && [
      "bad",
      "Audit failed",
      `The audit found ${plural(audit.broken_bounds, "set")} outside their bounds.`,
    ],
    window.stale && ["bad", "Stale", `These counts may be missing recent baskets. ${why}`],
    damaged.length > 0 && ["bad", "Damaged", damaged.map(sentence).join(" ")],
    !window.stale && why && ["warn", "Waiting", `The service is not ready yet. ${why}`],
    rejecting && ["warn", "Rejecting", `The topic has given no basket so far. ${sentence(rejecting)}`],
    window.catching_up &&
      !why && [
        "warn",
        "Catching up",
        `Catching up: ${behind ? whole(behind) : "some"} baskets are still to be counted.`,
      ],
    catalog?.problem && ["warn", "Old catalogue", `The last good catalogue is in use. ${sentence(catalog.problem)}`],
  ].filter(Boolean);
}

const lossInWords = ({ at, from, to }) =>
  `At ${localTime(at)} the stream went from ${plural(from, "basket")} to ${whole(to)}. ` +
  "Its store has lost data, or was replaced.";

function dismissLoss() {
  service.loss = null;
  redraw();
}

function calm({ window, last_basket_age_seconds: age }) {
  if (service.isPaused) return ["idle", "Paused"];
  if (!window.baskets) return ["idle", "Empty"];
  return age > QUIET_SECONDS ? ["idle", "Quiet"] : ["good", "Live"];
}

/** A tone and a word. */
export const condition = () => troubles()[0] ?? calm(service.status);

export const troubleNotices = () => troubles().map(([tone, , text, dismiss]) => text && notice(tone, text, dismiss));
