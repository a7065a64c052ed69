// The view and its filters live in the address, so that links, reloads and Back all work.

export const MOST_ROWS_SHOWN = 1000;
const ROWS = "rows-";

/** `{a: [1, 2], b: null}` gives `a=1&a=2`. */
export const searchParams = (parameters) =>
  new URLSearchParams(
    Object.entries(parameters).flatMap(([name, values]) => [values ?? []].flat().map((value) => [name, value])),
  );

const current = () => new URLSearchParams(location.hash.slice(1));

export const value = (name) => current().get(name) || null;
export const list = (name) => current().getAll(name).filter(Boolean);

/** How many rows this panel is to list. */
export const rows = (panel, atFirst) =>
  Math.min(Math.max(parseInt(value(ROWS + panel)) || 0, atFirst), MOST_ROWS_SHOWN);

/** The address with these changes. Lists go back to their first length, unless one is lengthened. */
export function linkTo(changes) {
  const isLengthened = Object.keys(changes).some((name) => name.startsWith(ROWS));
  const stays = ([name]) => !Object.hasOwn(changes, name) && (isLengthened || !name.startsWith(ROWS));
  return `#${new URLSearchParams([...[...current()].filter(stays), ...searchParams(changes)])}`;
}

export function go(changes) {
  // Setting location.hash would move the focus.
  history.pushState(null, "", linkTo(changes));
  dispatchEvent(new PopStateEvent("popstate"));
}

export const add = (name, item) => list(name).includes(item) || go({ [name]: [...list(name), item] });
export const remove = (name, item) => go({ [name]: list(name).filter((each) => each !== item) });
export const showRows = (panel, count) => go({ [ROWS + panel]: count });
