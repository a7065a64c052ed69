// Display names, gathered from every answer.

import { visible } from "./words.js";

const LABEL_FIELDS = Object.entries({
  item: "label",
  items: "labels",
  antecedent: "antecedent_labels",
  consequent: "consequent_labels",
  related: "related_labels",
  because: "because_labels",
});
const labels = new Map();
/** The items that have been seen under each name. */
const bearers = new Map();

export const labelOf = (item) => labels.get(item) ?? item;

/** The display name, with the code if another item has that name too. */
export function nameOf(item) {
  const isShared = labelOf(item) !== item && bearers.get(looks(labelOf(item))).size > 1;
  return visible(isShared ? `${labelOf(item)} (${item})` : labelOf(item));
}

const looks = (label) => label.trim().replace(/\s+/g, " ");

function learn(item, label) {
  bearers.get(looks(labelOf(item)))?.delete(item);
  labels.set(item, label);
  bearers.set(looks(label), (bearers.get(looks(label)) ?? new Set()).add(item));
}

export function learnLabels(answer) {
  if (answer === null || typeof answer !== "object") return;
  for (const [itemField, labelField] of LABEL_FIELDS) {
    if (!answer[labelField]) continue;
    const names = [answer[labelField]].flat();
    [answer[itemField]].flat().forEach((item, at) => learn(item, names[at] ?? item));
  }
  Object.values(answer).forEach(learnLabels);
}
