// Items and their links as a network, drawn by Cytoscape.js. A click opens the item or the pair.

import { h } from "./dom.js";
import { Drawing } from "./drawing.js";
import * as place from "./place.js";

const PADDING = 16;
const LARGEST_FIT = 1.25;
const GAP = 28;
const ROW_WIDTHS = [0.6, 0.8, 1, 1.15, 1.3, 1.5, 1.75, 2, 2.5, 3, 4];

/** `nodes` are `{item, name, size, group}` and `links` are `{items, width}`, with sizes up to 1. */
export const network = (title, nodes, links) =>
  h("fim-network", { role: "img", "aria-label": title, "data-spec": JSON.stringify({ nodes, links }) });

const idOf = (...items) => JSON.stringify(items);

/** In a ring, around the item with the most links if there are many. */
function arrangeGroup(group) {
  const { length } = group.nodes();
  const hub = length > 4 ? group.nodes().max((node) => node.degree()).ele : null;
  const ring = length - Boolean(hub);
  const radius = Math.max(ring > 2 ? 64 : 46, ring * 14.5, hub ? 95 : 0);
  // Wider than tall, as the names are.
  const transform = (_, { x, y }) => ({ x: 1.35 * x, y: 0.85 * y });
  const startAngle = ring === 2 ? 0 : -Math.PI / 2;
  const boundingBox = { x1: -1, y1: -1, w: 2, h: 2 };
  hub?.position({ x: 0, y: 0 });
  group
    .nodes()
    .difference(hub)
    .layout({ name: "circle", radius, startAngle, boundingBox, transform, avoidOverlap: false, fit: false })
    .run();
}

/** How to move boxes so that they fill rows of this width, and the room that they then take. */
function inRows(boxes, rowWidth) {
  let [left, top, width, height] = [0, 0, 0, 0];
  const moves = boxes.map(({ group, x1, y1, w, h }) => {
    if (left && left + w > rowWidth) [left, top] = [0, height + GAP];
    const move = { group, x: left - x1, y: top - y1 };
    [width, height, left] = [Math.max(width, left + w), Math.max(height, top + h), left + w + GAP];
    return move;
  });
  return { moves, width, height };
}

class NetworkElement extends Drawing {
  /** Cytoscape's graph, once that is loaded. */
  graph = null;

  async draw({ nodes, links }) {
    const { default: cytoscape } = await import("./vendor/cytoscape-3.35.1.min.js");
    if (!this.isConnected) return;
    const graph = (this.graph ??= this.#open(cytoscape));
    const before = new Set(graph.nodes().map((node) => node.id()));
    const elements = [
      ...nodes.map(({ item, ...data }) => ({ ...data, id: idOf(item), items: [item] })),
      ...links.map((link) => ({
        ...link,
        id: idOf(...link.items),
        source: idOf(link.items[0]),
        target: idOf(link.items[1]),
      })),
    ];
    graph.json({ elements: elements.map((data) => ({ data })) });
    graph.style(this.#style());
    // New counts alone must not move what the user is looking at.
    if (nodes.some(({ item }) => !before.has(idOf(item)))) this.#arrange();
  }

  erase() {
    this.graph?.destroy();
    this.graph = null;
  }

  #open(cytoscape) {
    const container = h("div");
    this.replaceChildren(container);
    // The wheel scrolls the page. With Ctrl, or in a pinch, it zooms.
    this.addEventListener("wheel", (event) => event.ctrlKey || event.stopPropagation(), {
      capture: true,
      passive: true,
    });
    const graph = cytoscape({ container, minZoom: 0.2, maxZoom: 3, boxSelectionEnabled: false, autounselectify: true });
    graph.on("tap", "node, edge", ({ target }) => place.go({ view: "product", of: target.data("items") }));
    graph.on("mouseover", "node, edge", ({ target }) => {
      const near = target.isNode() ? target.closedNeighborhood() : target.union(target.connectedNodes());
      graph.elements().difference(near).addClass("far");
      container.style.cursor = "pointer";
    });
    graph.on("mouseout", "node, edge", () => {
      graph.elements().removeClass("far");
      container.style.cursor = "";
    });
    return graph;
  }

  #arrange() {
    const { graph } = this;
    const groups = graph.elements().components();
    for (const group of groups) arrangeGroup(group);
    const boxes = groups.map((group) => ({ ...group.boundingBox(), group })).sort((a, b) => b.h - a.h);
    const zoom = ({ width, height }) => Math.min(graph.width() / width, graph.height() / height);
    const [best] = ROW_WIDTHS.map((share) => inRows(boxes, share * graph.width())).sort((a, b) => zoom(b) - zoom(a));
    for (const { group, x, y } of best.moves) group.nodes().shift({ x, y });
    graph.fit(PADDING);
    if (graph.zoom() > LARGEST_FIT) graph.zoom(LARGEST_FIT).center();
  }

  #style() {
    const hue = (node) => `hsl(${Math.round(226 + 137.5 * node.data("group")) % 360}, 60%, 56%)`;
    const size = "mapData(size, 0, 1, 8, 34)";
    const node = {
      width: size,
      height: size,
      label: "data(name)",
      color: this.colour("text"),
      "background-color": hue,
      "font-family": getComputedStyle(this).fontFamily,
      "font-size": 12,
      "text-events": "yes",
      "text-margin-y": 3,
      "text-max-width": 110,
      "text-outline-color": this.colour("card"),
      "text-outline-width": 2,
      "text-valign": "bottom",
      "text-wrap": "wrap",
    };
    const edge = {
      width: "mapData(width, 0, 1, 1, 8)",
      "line-color": (edge) => hue(edge.source()),
      "line-opacity": 0.4,
    };
    return Object.entries({ node, edge, ".far": { opacity: 0.15 } }).map(([selector, style]) => ({ selector, style }));
  }
}

customElements.define("fim-network", NetworkElement);
