// What the page knows: the status, and the answer to each question that is on the screen.
//
// A view calls `ask` as it is drawn. An answer is kept only while its own question is being asked,
// so rows never stand under another question's heading. It is asked again when the counts change.

import { redraw } from "./dom.js";
import { asFailure, get } from "./service.js";
import { useZone } from "./words.js";

const POLL_MS = 2000;
const STATUS_PATIENCE_MS = 10_000;
/** The service itself gives up on a query after a minute, by default. */
const QUERY_PATIENCE_MS = 300_000;
const LONGEST_REST_MS = 120_000;
const OLD_AFTER_MS = 5000;

// Recounts take their time from ingest. So for each second that answers took, the page rests for
// `rest` seconds before it asks again.
const PACES = { list: { atOnce: 4, rest: 20, restsUntil: 0 }, detail: { atOnce: 1, rest: 60, restsUntil: 0 } };

export const service = {
  status: null,
  seenAt: null,
  /** How many times it has been read. */
  readings: 0,
  /** Why the status could not be had just now. */
  failure: null,
  /** When the service last came back from a failure. */
  backAt: 0,
  /** `{at, from, to}`, if the stream has been seen to lose baskets. */
  loss: null,
  isPaused: false,
};

class Question {
  answer = null;
  error = null;
  /** When the answer was last known to be current. */
  currentAt = null;
  isDue = true;
  #answeredVersion;
  #request = null;

  get isUnderWay() {
    return this.#request !== null;
  }

  get isLoading() {
    return this.isDue || this.isUnderWay;
  }

  get #isBehind() {
    return this.#answeredVersion !== this.version;
  }

  get isOld() {
    if (!this.answer) return false;
    return Boolean(this.error || service.failure) || (this.#isBehind && service.seenAt - this.currentAt > OLD_AFTER_MS);
  }

  /** Take note of a new status. */
  review() {
    if (!this.#isBehind && !this.error) this.currentAt = service.seenAt;
    if (this.isUnderWay || service.isPaused) return;
    const isWanted = this.#isBehind || this.error?.isPassing;
    // The rest is for the service's sake, and a request that never reached it has cost it nothing.
    if (isWanted && (Date.now() >= this.pace.restsUntil || this.error?.status === 0)) this.isDue = true;
  }

  async send() {
    const [request, version, start] = [new AbortController(), this.version, Date.now()];
    [this.#request, this.isDue] = [request, false];
    const signal = AbortSignal.any([request.signal, AbortSignal.timeout(QUERY_PATIENCE_MS)]);
    const outcome = await get(this.path, this.parameters, signal).catch(asFailure);
    if (request.signal.aborted) return;
    const [pace, now] = [this.pace, Date.now()];
    pace.restsUntil = Math.min(Math.max(pace.restsUntil, now) + (now - start) * pace.rest, now + LONGEST_REST_MS);
    [this.#request, this.#answeredVersion] = [null, version];
    if (outcome instanceof Error) this.error = outcome;
    else [this.answer, this.error, this.currentAt] = [outcome, null, start];
    redraw();
  }

  drop() {
    this.#request?.abort();
  }
}

let questions = new Map();
let earlier = new Map();
let hasNewStatus = false;

/**
 * The question, with whatever is known of its answer so far.
 *
 * `version` changes when the answer may have. `key` tells it from other questions: by default,
 * a longer page of the same list is the same question.
 */
export function ask(path, parameters = {}, { pace = "list", version = service.status.version, key } = {}) {
  const name = JSON.stringify([path, key ?? { ...parameters, limit: null }]);
  const question = questions.get(name) ?? earlier.get(name) ?? new Question();
  question.isDue ||= question.parameters.limit !== parameters.limit;
  questions.set(name, Object.assign(question, { path, parameters, version, pace: PACES[pace] }));
  if (hasNewStatus) question.review();
  return question;
}

/** Call `draw`, send the questions that it asks, and forget all others. */
export function drawWithAnswers(draw) {
  [earlier, questions] = [questions, new Map()];
  draw();
  hasNewStatus = false;
  for (const [name, question] of earlier) if (!questions.has(name)) question.drop();
  for (const [pace, some] of Map.groupBy(questions.values(), (question) => question.pace)) {
    const room = pace.atOnce - some.filter((question) => question.isUnderWay).length;
    const waiting = some.filter((question) => question.isDue && !question.isUnderWay && !document.hidden);
    for (const question of waiting.slice(0, room)) question.send();
  }
}

export const isLocked = () => service.failure?.status === 401;

let turn = 0;
let timer;

/** Read the status now, and every two seconds from then on. */
export async function poll() {
  clearTimeout(timer);
  const mine = ++turn;
  if (document.hidden) return;
  const outcome = await get("status", {}, AbortSignal.timeout(STATUS_PATIENCE_MS)).catch(asFailure);
  if (mine !== turn) return;
  if (outcome instanceof Error) service.failure = outcome;
  else takeStatus(outcome);
  if (!isLocked() && (!service.isPaused || service.failure)) timer = setTimeout(poll, POLL_MS);
  redraw();
}

/** After the user has done something, which the rest from earlier questions must not hold up. */
export function pollAfresh() {
  for (const pace of Object.values(PACES)) pace.restsUntil = 0;
  redraw();
  return poll();
}

let journalled = 0;

function takeStatus(status) {
  const now = Date.now();
  if (status.known) {
    if (status.journalled < journalled) service.loss = { at: now, from: journalled, to: status.journalled };
    journalled = status.journalled;
  }
  if (service.failure) service.backAt = now;
  Object.assign(service, { status, seenAt: now, readings: service.readings + 1, failure: null });
  hasNewStatus = true;
  useZone(status.timezone);
}
