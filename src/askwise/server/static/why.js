// Why an item is asked: the reason for its choice, its likely answers, and where each would lead.

import { bar, h } from "./dom.js";
import { predictionsIn } from "./model.js";
import { answerText, chanceOf, percent, spelled, verdict } from "./words.js";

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

export function why(app, item) {
  const { next } = app.page;
  const skipsSteps = app.model.ordered && next.cost > 0;
  const likelyAnswers = next.explanation ?? [];
  return h(
    "section",
    { id: "why" },
    h("h3", {}, "Why this question"),
    h("p", {}, reason(app, item), skipsSteps && " Earlier steps cannot be taken after it."),
    likelyAnswers.length > 0 && table(app, likelyAnswers),
  );
}

function reason({ model, advice, page }, item) {
  if (advice.item === null) return "You chose to go on.";
  if (!advice.items.includes(item.item)) return `You chose it. The advice was: ${model.items.get(advice.item).title}`;
  if (item.always) return item.only_if ? `It is required if ${item.only_if}.` : "It is required for every case.";
  if (page.next.cost === 0) return "It costs nothing.";
  const among = page.others.every((other) => other.fits) ? "is left" : "fits the budget";
  const best = `Of all that ${among}, it promises the most information for its price.`;
  return BY_ORDER[page.policy.order] ?? BY_METHOD[model.method] ?? best;
}

function table({ model, advice }, likelyAnswers) {
  const place = mostAffected(model, advice, likelyAnswers);
  const now = predictionsIn(model, advice)[place];
  // Of two classes, following the chance of one shows the swing best.
  const isBinary = now.classes?.length === 2;
  const outcome = (answer) => {
    const then = predictionsIn(model, answer)[place];
    if (!isBinary) return verdict(then);
    const chance = chanceOf(then.proba, now.prediction);
    return h("div", { class: "measure" }, bar(chance), h("span", {}, percent(chance)));
  };
  const isSeveral = model.targets.length > 1;
  const predicted = isSeveral ? now.name : "the prediction";
  const chanceOfClass = `the chance of “${spelled(now.prediction)}”${isSeveral ? ` for ${now.name}` : ""}`;
  const titles = ["If the answer is", "How likely", `Then ${isBinary ? chanceOfClass : predicted} is`];
  const line = (answer) => tableRow("td", [labelOf(model, answer), percent(answer.chance), outcome(answer)]);
  return h("table", {}, h("thead", {}, tableRow("th", titles)), h("tbody", {}, likelyAnswers.map(line)));
}

// The place among the targets of the one whose prediction depends most on the answer.
function mostAffected(model, advice, likelyAnswers) {
  const swingOf = (now, place) => {
    const outcomes = likelyAnswers.map((answer) => predictionsIn(model, answer)[place]);
    const figures = outcomes.map((then) =>
      then.proba ? chanceOf(then.proba, now.prediction) : then.prediction / (now.std || Infinity),
    );
    return Math.max(...figures) - Math.min(...figures);
  };
  const swings = predictionsIn(model, advice).map(swingOf);
  return swings.indexOf(Math.max(...swings));
}

function tableRow(tag, contents) {
  const cells = contents.map((content) => h(tag, {}, content));
  return h("tr", {}, cells);
}

// The server's label would say "True" where the question's choice says "Yes".
function labelOf(model, { answer, label }) {
  const [[name, value], ...others] = Object.entries(answer);
  const column = model.columns.get(name);
  const isOneChoice = others.length === 0 && (typeof value === "boolean" || label === value);
  return isOneChoice ? answerText(column, value) : label;
}
