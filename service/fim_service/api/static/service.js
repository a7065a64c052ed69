// Requests to the service. Paths are relative, so that the page works behind a prefix.

import { learnLabels } from "./labels.js";
import { searchParams } from "./place.js";

const TOKEN_KEY = `fim-token ${location.pathname}`;

/** `status` is 0 when the service did not answer. */
export class ServiceError extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }

  /** Whether the same request may work in a moment. */
  get isPassing() {
    return [0, 429, 503].includes(this.status);
  }
}

/** For `.catch()`: return the service's failure, and throw any other error on. */
export function asFailure(error) {
  if (error instanceof ServiceError) return error;
  throw error;
}

export const hasToken = () => sessionStorage.getItem(TOKEN_KEY) !== null;
export const forgetToken = () => sessionStorage.removeItem(TOKEN_KEY);

export function keepToken(token) {
  // A header holds bytes.
  sessionStorage.setItem(TOKEN_KEY, String.fromCharCode(...new TextEncoder().encode(token)));
}

async function request(path, parameters, options) {
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN_KEY)}` } : {};
  let response, answer;
  try {
    response = await fetch(`v1/${path}?${searchParams(parameters)}`, { headers, cache: "no-store", ...options });
    answer = await response.json();
  } catch {
    // An answer that is not the service's own, such as a proxy's 502, comes here too.
    throw new ServiceError(0, "the service did not answer");
  }
  if (!response.ok) throw new ServiceError(response.status, answer.detail ?? `error ${response.status}`);
  learnLabels(answer);
  // Advice for programs. The page has menus for it.
  answer.reason &&= answer.reason.replace(/: set min_support or min_count/, "");
  return answer;
}

export const get = (path, parameters = {}, signal = null) => request(path, parameters, { signal });
export const post = (path, parameters, body = null) => request(path, parameters, { method: "POST", body });
