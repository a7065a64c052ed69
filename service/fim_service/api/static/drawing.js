// The base of the elements that a library draws, from the JSON in their `data-spec`.

const DARK = matchMedia("(prefers-color-scheme: dark)");

/** A subclass has `draw(spec)`, which may be called again, and `erase()`. */
export class Drawing extends HTMLElement {
  static observedAttributes = ["data-spec"];
  #draw = () => this.draw(JSON.parse(this.dataset.spec));

  connectedCallback() {
    DARK.addEventListener("change", this.#draw);
    this.#draw();
  }

  attributeChangedCallback() {
    if (this.isConnected) this.#draw();
  }

  disconnectedCallback() {
    DARK.removeEventListener("change", this.#draw);
    this.erase();
  }

  /** One of the style sheet's colours, or else the element's own, as a canvas takes it. */
  colour(name, opacity = 1) {
    const probe = this.appendChild(document.createElement("span"));
    if (name) probe.style.color = `var(--${name})`;
    const { color } = getComputedStyle(probe);
    probe.remove();
    return color.replace("rgb(", "rgba(").replace(")", `, ${opacity})`);
  }
}
