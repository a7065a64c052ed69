// The top of a view: a box for items, and the slice.

import { h } from "./dom.js";
import { picker } from "./picker.js";
import { sliceBar } from "./slice.js";

export const toolbar = (name = "item", label = "Filter by item") => h("div.toolbar", picker(name, label), sliceBar());
