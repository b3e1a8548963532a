// Why an item is asked: the reason for its choice, its likely answers, and where each would lead.

import { bar, h } from "./dom.js";
import { predictionsIn } from "./model.js";
import { chanceOf, percent, spelled, verdict } from "./words.js";

const BY_ORDER = {
  static: "It comes next in the fixed order.",
  random: "It was drawn at random.",
  thompson: "It was drawn by chance, with better odds for early steps that are informative.",
  consecutive: "It is the next step in time.",
};
const BY_METHOD = {
  panel: "It comes next in the fixed panel.",
  tree: "The decision tree branches on it here.",
  protocol: "It comes next in the protocol.",
};

export function why(app, offer) {
  const skipsSteps = app.model.ordered && offer.cost > 0;
  const likelyAnswers = app.explained?.explanation ?? [];
  return h(
    "section",
    { id: "why" },
    h("h3", {}, "Why this question"),
    h("p", {}, reason(app, offer), skipsSteps && " Earlier steps cannot be taken after it."),
    likelyAnswers.length > 0 && table(app, likelyAnswers),
  );
}

function reason({ model, advice, policy }, offer) {
  if (advice.item === null) return "You chose to go on.";
  if (offer.item !== advice.item) return `You chose it. The advice was: ${model.items.get(advice.item).title}`;
  if (model.items.get(offer.item).always) return "It is required for every case.";
  if (offer.cost === 0) return "It costs nothing.";
  const among = advice.ranking[0].item === offer.item ? "is left" : "fits the budget";
  const best = `Of all that ${among}, it promises the most information for its price.`;
  return BY_ORDER[policy.order] ?? BY_METHOD[model.method] ?? best;
}

function table({ model, advice }, likelyAnswers) {
  // Of two classes, following the chance of one shows the swing best.
  const isBinary = model.targets.length === 1 && model.targets[0].classes?.length === 2;
  const followed = isBinary && spelled(advice.prediction);
  const outcomeTitle = isBinary ? `Then the chance of “${followed}” is` : "The prediction becomes";
  const outcome = (answer) => {
    if (!isBinary) return verdicts(model, answer);
    const chance = chanceOf(answer.proba, advice.prediction);
    return h("div", { class: "measure" }, bar(chance), h("span", {}, percent(chance)));
  };
  const line = (answer) => tableRow("td", [labelOf(answer), percent(answer.chance), outcome(answer)]);
  return h(
    "table",
    {},
    h("thead", {}, tableRow("th", ["If the answer is", "How likely", outcomeTitle])),
    h("tbody", {}, likelyAnswers.map(line)),
  );
}

function tableRow(tag, contents) {
  const cells = contents.map((content) => h(tag, {}, content));
  return h("tr", {}, cells);
}

function verdicts(model, answer) {
  const targets = predictionsIn(model, answer);
  if (targets.length === 1) return verdict(targets[0]);
  return targets.map((target) => h("div", {}, `${target.name}: ${verdict(target)}`));
}

// The server's label would say "True" where the question's choice says "Yes".
function labelOf({ answer, label }) {
  const values = Object.values(answer);
  return values.length === 1 && typeof values[0] === "boolean" ? spelled(values[0]) : label;
}
