// Building elements, and updating the page in place. Strings only ever become text nodes.

export const byId = (id) => document.getElementById(id);

/** Have the page drawn again, since something that it shows has changed. */
export const redraw = () => dispatchEvent(new Event("redraw"));

const HANDLERS = ["onclick", "onchange", "onsubmit"];
const present = (children) => children.flat(Infinity).filter(Boolean);

/** `h("p.quiet", {title}, "text", child)`. False attributes and children are skipped. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if ((value ?? false) !== false) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

/** Make `parent` hold `children`, keeping the nodes it has, so that focus and selection last. */
export function fill(parent, ...children) {
  const focused = document.activeElement;
  const ancestors = [];
  for (let node = focused; parent.contains(node); node = node.parentNode) ancestors.push(node);
  patchChildren(parent, h("div", children));
  if (document.activeElement === focused) return;
  const heir = ancestors.find((node) => node.isConnected && (node === focused || node.hasAttribute("tabindex")));
  heir?.focus({ preventScroll: true });
}

const identity = (node) => `${node.nodeName} ${node.id || (node.dataset?.key ?? node.classList?.[0])}`;

function patchChildren(parent, model) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const nodes = [...model.childNodes].map((wanted) => {
    const kept = spare.get(identity(wanted))?.shift();
    return kept ? patch(kept, wanted) : wanted;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  nodes.forEach((node, at) => {
    if (parent.childNodes[at] !== node) parent.insertBefore(node, parent.childNodes[at] ?? null);
  });
}

function patch(node, model) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== model.data) node.data = model.data;
    return node;
  }
  // What is being typed stays, unless the page has a new value for it.
  if (node.defaultValue !== model.defaultValue && node.value !== model.value) node.value = model.value;
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  for (const name of HANDLERS) node[name] = model[name];
  const { selectedIndex } = model;
  // Our own elements, such as <fim-chart>, look after their children.
  if (!node.localName.includes("-")) patchChildren(node, model);
  if (node.selectedIndex !== selectedIndex) node.selectedIndex = selectedIndex;
  return node;
}
