// The model's description, as GET /v1/model gives it, arranged for looking things up.

import { amount } from "./words.js";

export function indexed(description) {
  const singles = description.items.filter((item) => item.columns.length === 1 && item.question);
  const questions = new Map(singles.map((item) => [item.columns[0], item.question]));
  const columns = new Map();
  for (const column of description.columns) {
    const label = questions.get(column.name) || column.question || column.name;
    columns.set(column.name, { ...column, label, hint: hintOf(column) });
  }
  const items = new Map();
  for (const entry of [...description.items, ...description.fees]) {
    items.set(entry.item, { ...entry, title: titleOf(entry, columns) });
  }
  return { ...description, items, columns };
}

const isFee = (entry) => entry.columns.length === 0;

function titleOf(entry, columns) {
  if (entry.question) return entry.question;
  if (isFee(entry)) return entry.item.replaceAll("_", " ");
  const question = entry.columns.length === 1 && columns.get(entry.columns[0]).question;
  return question || entry.item;
}

function hintOf({ type, min, max, integer, unit }) {
  if (type !== "number") return "";
  const range = [min, max].map((end) => (integer ? end : amount(end))).join(" to ");
  return `The usual range is ${unit ? `${range} ${unit}` : range}.`;
}

// What an advice, or one of its likely answers, predicts for each target.
// With several targets, each of its fields is an object by target.
export function predictionsIn(model, advice) {
  const isSeveral = model.targets.length > 1;
  return model.targets.map(({ name, classes }) => {
    const own = (field) => (isSeveral ? field?.[name] : field);
    return {
      name,
      classes,
      prediction: own(advice.prediction),
      proba: own(advice.proba),
      std: own(advice.std),
      set: own(advice.prediction_set),
      interval: own(advice.interval),
      reasons: own(advice.reasons),
    };
  });
}
