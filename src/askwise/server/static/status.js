// Beside the question: the prediction so far, the bill, and any warnings about the answers.

import { isOverBudget } from "./case.js";
import { bar, h, quiet } from "./dom.js";
import { predictionsIn } from "./model.js";
import { STD_MEANING, amount, chanceOf, figuresOf, percent, price, spelled, zoneSentence } from "./words.js";

const MOST_CLASSES = 4;

export const status = (app) => [predictions(app), bill(app), warnings(app)];

function predictions({ model, advice, policy }) {
  const targets = predictionsIn(model, advice);
  return h(
    "div",
    { id: "prediction" },
    targets.length === 1 ? inFull(targets[0]) : inBrief(targets),
    advice.zone && h("p", { id: "zone", class: "zone" }, zoneSentence(advice.zone, policy)),
    !advice.proba && quiet(STD_MEANING),
  );
}

function inFull(target) {
  const { value, certainty } = figuresOf(target);
  return [
    h("h2", { class: "minor" }, "Prediction: ", h("span", { class: "name" }, target.name)),
    h("p", { class: "figure" }, value, " ", h("small", {}, certainty)),
    target.proba && chances(target),
    coverage(target),
  ];
}

function inBrief(targets) {
  const line = (target) => {
    const { value, certainty } = figuresOf(target);
    const figures = h("span", { class: "cost" }, h("b", {}, value), " ", h("small", {}, certainty));
    return [h("p", { class: "score" }, h("span", {}, target.name), figures), coverage(target)];
  };
  return [h("h2", { class: "minor" }, "Predictions"), targets.map(line)];
}

// What a model that is calibrated for coverage adds.
function coverage({ set, interval }) {
  if (set) return quiet(`Prediction set: ${set.map(spelled).join(", ")}`);
  return interval && quiet(`Interval: ${interval.map(amount).join(" to ")}`);
}

function chances({ classes, proba, prediction }) {
  const rows = classes.map((label) => ({ label, chance: chanceOf(proba, label) }));
  if (rows.length > MOST_CLASSES) rows.sort((a, b) => b.chance - a.chance);
  const cells = ({ label, chance }) => [
    h("span", {}, spelled(label)),
    bar(chance, label === prediction ? "" : "soft"),
    h("span", { class: "cost" }, percent(chance)),
  ];
  return h("div", { class: "chances" }, rows.slice(0, MOST_CLASSES).map(cells));
}

function bill({ advice, policy }) {
  const hasBudget = Number.isFinite(policy.budget);
  const spent = h("span", { id: "spent" }, price(advice.spent));
  return h(
    "div",
    { id: "bill" },
    h("h2", { class: "minor" }, "Spent"),
    h("p", { class: "figure" }, spent, hasBudget && h("small", {}, ` of ${price(policy.budget)}`)),
    hasBudget && bar(advice.spent / policy.budget),
    advice.audited && h("p", { id: "audited", class: "quiet" }, "Chosen for the audit, so it gets every item."),
    isOverBudget(advice.spent, policy) && h("p", { class: "quiet warning" }, "Over budget."),
  );
}

function warnings({ advice }) {
  const sentences = (advice.warnings ?? []).map((sentence) => h("p", { class: "warning" }, sentence));
  return sentences.length > 0 && h("div", { id: "warnings" }, sentences);
}
