// A box that suggests items as one types, and keeps the chosen ones in the address.

import { ask } from "./answers.js";
import { fill, h } from "./dom.js";
import { labelOf, nameOf } from "./labels.js";
import * as place from "./place.js";
import { asFailure, get } from "./service.js";
import { removable } from "./slice.js";
import { percent, sentence, visible, whole } from "./words.js";

const SUGGESTIONS = 30;
const TYPING_PAUSE_MS = 100;

/** The items under `name` in the address, and a box to add more. */
export function picker(name, label) {
  const chosen = place.list(name);
  // For their names, which no other answer on the screen may have.
  if (chosen.length && !place.value("level")) ask("itemset", { item: chosen, exact: false }, { version: null });
  const chip = (item) =>
    removable(nameOf(item), ({ currentTarget }) => {
      currentTarget.parentNode.querySelector("input").focus();
      place.remove(name, item);
    });
  return h(
    "div.picker",
    { "data-key": name },
    chosen.map(chip),
    h("fim-search", { "data-list": name, "data-label": label }),
  );
}

class Search extends HTMLElement {
  #answer = { items: [] };
  #active = 0;
  #asked = 0;
  #timer;
  /** The text that the open list answers. */
  #answered = null;

  connectedCallback() {
    const { list, label } = this.dataset;
    this.menu = h("ul.menu", { id: `${list}-menu`, role: "listbox", "aria-label": "Items", tabindex: -1 });
    const typing = { autocomplete: "off", autocapitalize: "off", spellcheck: "false", maxlength: 200 };
    const roles = { role: "combobox", "aria-label": label, "aria-autocomplete": "list", "aria-controls": this.menu.id };
    this.input = h("input", { placeholder: label, ...typing, ...roles });
    this.replaceChildren(this.input, this.menu);
    this.#close();

    this.input.addEventListener("input", () => {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.#suggest(), TYPING_PAUSE_MS);
    });
    this.input.addEventListener("click", () => this.#suggest());
    this.input.addEventListener("blur", () => this.#close());
    this.input.addEventListener("keydown", (event) => this.#press(event));
    // The input must keep the focus, or the list would close before the click lands.
    this.menu.addEventListener("mousedown", (event) => event.preventDefault());
  }

  async #press(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing) return;
    if (step) {
      event.preventDefault();
      if (this.menu.hidden) return this.#suggest();
      const { length } = this.#answer.items;
      this.#active = (this.#active + step + length) % length;
      this.#open();
    } else if (event.key === "Enter" && (this.input.value || !this.menu.hidden)) {
      if (this.#answered !== this.input.value) await this.#suggest();
      if (this.#answered === this.input.value) this.#choose(this.#answer.items[this.#active]?.item);
    } else if (event.key === "Escape") {
      this.#close();
    } else if (event.key === "Backspace" && !this.input.value && !event.repeat) {
      const last = place.list(this.dataset.list).at(-1);
      if (last) place.remove(this.dataset.list, last);
    }
  }

  async #suggest() {
    clearTimeout(this.#timer);
    const [turn, q] = [++this.#asked, this.input.value];
    const outcome = await get("items", { q, limit: SUGGESTIONS, level: place.value("level") }).catch(asFailure);
    if (turn !== this.#asked) return;
    this.#answer = outcome instanceof Error ? { items: [], reason: outcome.message } : outcome;
    [this.#answered, this.#active] = [q, 0];
    this.#open();
  }

  #open() {
    const { items, total, reason } = this.#answer;
    const taken = place.list(this.dataset.list);
    const option = ({ item, support }, at) =>
      h(
        "li",
        {
          role: "option",
          id: `${this.menu.id}-${at}`,
          "aria-selected": `${at === this.#active}`,
          onclick: () => this.#choose(item),
        },
        h("span", h("bdi", visible(labelOf(item))), labelOf(item) !== item && h("small", " ", visible(item))),
        h("small", taken.includes(item) ? "already chosen" : percent(support)),
      );
    const remark = items.length
      ? total > items.length && `the first ${items.length} of ${whole(total)} matches: type more to narrow them`
      : reason;
    fill(
      this.menu,
      items.map(option),
      remark && h("li.remark.quiet", { role: "option", "aria-disabled": true }, sentence(remark)),
    );
    this.menu.hidden = false;
    this.input.ariaExpanded = true;
    const active = this.menu.children[this.#active];
    this.input.setAttribute("aria-activedescendant", active?.id ?? "");
    active?.scrollIntoView({ block: "nearest" });
  }

  #close() {
    clearTimeout(this.#timer);
    this.#asked++;
    this.#answered = null;
    this.menu.hidden = true;
    this.input.ariaExpanded = false;
    this.input.removeAttribute("aria-activedescendant");
  }

  #choose(item) {
    if (item === undefined) return;
    this.input.value = "";
    this.#close();
    place.add(this.dataset.list, item);
  }
}

customElements.define("fim-search", Search);
