// The card that ends an interview: the prediction, and why the interview stopped.

import { actions, button, h, heading, quiet, row } from "./dom.js";
import { problem } from "./forms.js";
import { isFee, predictionsIn } from "./model.js";
import { backButton, knownLink } from "./navigation.js";
import { STD_MEANING, price, verdict, zoneSentence } from "./words.js";

const STOPS = {
  confident: "Stopped because the prediction is confident enough.",
  no_gain: "Stopped because nothing more is worth its price.",
  exhausted: "Stopped because nothing is left to ask.",
  budget: "Stopped because nothing more fits the budget.",
  rounds: "Stopped because the last round is done.",
};
const FINISHED_EARLY = "You finished early. The advice was to go on.";
const OFF_THE_PATH = " This case left the advised path, and the guarantee does not cover such cases.";

export function result(app) {
  const { model, advice, state, policy } = app;
  const targets = predictionsIn(model, advice);
  const lines = targets.map((target) => h("div", {}, `${target.name}: ${verdict(target)}`));
  const count = advice.bought.filter((name) => !isFee(model.items.get(name))).length;
  const spent = ` Spent ${price(advice.spent)} on ${count} ${count === 1 ? "item" : "items"}.`;
  const followedAdvice = advice.stop !== null && state.entries.every((entry) => entry.advised && entry.answers);
  // The backend says so itself where it can tell that the guarantee is void.
  const isOffThePath = !followedAdvice && advice.guarantee === model.guarantee?.sentence;
  return h(
    "section",
    { id: "result", class: targets.length > 1 ? "card several" : "card" },
    h("div", { class: "eyebrow" }, "Result"),
    heading(lines),
    advice.zone && h("p", { class: "zone" }, zoneSentence(advice.zone, policy)),
    h("p", {}, STOPS[advice.stop] ?? FINISHED_EARLY, spent),
    !advice.proba && quiet(STD_MEANING),
    advice.guarantee && h("p", { class: "note" }, advice.guarantee, isOffThePath && OFF_THE_PATH),
    problem(),
    actions(button("Download the record", app.download, { class: "primary" }), backButton(app)),
    row(knownLink(app)),
  );
}
