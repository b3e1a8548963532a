// Beside the question: the prediction, the bill, what has been said, and when to stop.

import * as cases from "./case.js";
import { bar, button, form, h } from "./dom.js";
import { amount, chanceOf, estimate, percent, price, spelt } from "./words.js";

const MOST_CLASSES = 4;

export const status = (app) => [prediction(app), bill(app)];

function prediction({ model, advice }) {
  const [value, aside] = advice.proba
    ? [spelt(advice.prediction), percent(chanceOf(advice.proba, advice.prediction))]
    : estimate(advice).map((text, place) => (place ? `± ${text}` : text));
  const { prediction_set: set, interval } = advice;
  return h(
    "div",
    { id: "prediction" },
    h("h3", {}, "Prediction: ", h("span", { class: "name" }, model.target)),
    h("p", { class: "figure" }, value, " ", h("small", {}, aside)),
    advice.proba && chances(model.classes, advice),
    set && h("p", { class: "quiet" }, `Prediction set: ${set.map(spelt).join(", ")}`),
    interval && h("p", { class: "quiet" }, `Interval: ${interval.map(amount).join(" to ")}`),
  );
}

function chances(classes, advice) {
  const rows = classes.map((label) => [label, chanceOf(advice.proba, label)]);
  if (rows.length > MOST_CLASSES) rows.sort((a, b) => b[1] - a[1]);
  const row = ([label, chance]) => [
    h("span", {}, spelt(label)),
    bar(chance, label === advice.prediction ? "" : "soft"),
    h("span", { class: "cost" }, percent(chance)),
  ];
  return h("div", { class: "chances" }, rows.slice(0, MOST_CLASSES).map(row));
}

function bill({ advice, policy }) {
  const limited = Number.isFinite(policy.budget);
  const over = advice.spent > policy.budget + 1e-9;
  const budget = limited && h("small", {}, ` of ${price(policy.budget)}`);
  return h(
    "div",
    { id: "bill" },
    h("h3", {}, "Spent"),
    h("p", { class: "figure" }, h("span", { id: "spent" }, price(advice.spent)), budget),
    limited && bar(advice.spent / policy.budget),
    over && h("p", { class: "quiet warning" }, "Over budget."),
  );
}

export const record = (app) => [answers(app), rules(app)];

function answers(app) {
  const { state, advice } = app;
  const cost = (item) => h("span", { class: "cost" }, price(app.items.get(item).cost));
  const pairs = (answers) =>
    answers.map(([name, value]) => h("div", {}, `${app.label(name)}: `, h("b", {}, spelt(value))));
  const said = ({ item, answers }) => {
    if (!answers) return h("i", {}, "Could not be had");
    const several = item === null || app.items.get(item).columns.length > 1;
    return several ? pairs(answers) : answers.map(([, value]) => h("b", {}, spelt(value)));
  };
  const line = (entry, index) => {
    const title = entry.item === null ? "Known already" : app.title(entry.item);
    const change = () => app.go(cases.changing(state, index));
    return h(
      "li",
      { "aria-current": index === state.view.index && "true" },
      h("div", {}, h("div", { class: "quiet" }, title), said(entry)),
      h(
        "div",
        { class: "cost" },
        entry.item !== null && entry.answers && cost(entry.item),
        button("Change", change, { class: "link", "aria-label": `Change ${title}` }),
      ),
    );
  };
  const listed = new Set(cases.requestOf(state).bought);
  const charge = (item) => h("li", {}, h("div", { class: "quiet" }, app.title(item)), cost(item));
  return h(
    "section",
    { id: "answers", class: "card" },
    h("div", { class: "eyebrow" }, h("h3", {}, "Answers"), advice.bought.length > 0 && h("span", {}, "Cost")),
    !state.entries.length && h("p", { class: "quiet" }, "None yet. The prediction is that for an average case."),
    h("ol", {}, state.entries.map(line), advice.bought.filter((item) => !listed.has(item)).map(charge)),
  );
}

function rules(app) {
  const { model, state } = app;
  const fields = [
    ["budget", "Budget for a case", 1, model.policy.budget],
    model.classes ? ["confidence", "Stop when this sure (%)", 100, 100] : ["max_std", "Stop when ± is this small", 1],
  ].map(([name, label, scale, max]) => {
    const shown = (value) => (value == null ? null : Number((value * scale).toPrecision(12)));
    const placeholder = shown(model.policy[name]) ?? "none";
    const input = h("input", { type: "number", min: 0, max, step: "any", placeholder, value: shown(state.options[name]) });
    const read = () => [name, input.value === "" ? undefined : input.valueAsNumber / scale];
    return { element: h("label", { class: "field" }, label, input), read };
  });
  const apply = () => {
    const options = { ...state.options, ...Object.fromEntries(fields.map((field) => field.read())) };
    app.go(cases.viewing({ ...state, options }, {}));
  };
  return form(
    apply,
    h(
      "details",
      {},
      h("summary", {}, "When to stop"),
      fields.map((field) => field.element),
      h("button", { type: "submit" }, "Apply"),
    ),
  );
}
