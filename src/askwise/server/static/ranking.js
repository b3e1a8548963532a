// The other items on offer, any of which the user may take instead.

import * as cases from "./case.js";
import { bar, button, h, searchable } from "./dom.js";
import { price } from "./words.js";

export function ranking(app) {
  const { model, advice, policy, items } = app;
  const others = advice.ranking.filter((offer) => !items.includes(offer.item));
  if (others.length === 0) return null;
  const largestGain = advice.ranking.reduce((largest, offer) => Math.max(largest, offer.gain), 0);
  const titleOf = (offer) => model.items.get(offer.item).title;

  const draw = (offer) => {
    const disabled = offer.cost > 0 && cases.isOverBudget(advice.spent + offer.cost, policy);
    const note = disabled ? "over budget" : offer.item === advice.item && "advised";
    const contents = [
      h("span", {}, titleOf(offer), note && h("small", {}, ` · ${note}`)),
      bar(offer.gain / largestGain, "soft"),
      h("span", { class: "cost" }, offer.cost ? price(offer.cost) : "free"),
    ];
    // The advised item comes with the rest of its round.
    const view = offer.item === advice.item ? {} : { items: [offer.item] };
    return button(contents, () => app.go(cases.viewing(app.state, view)), { class: "offer", disabled });
  };
  const textOf = (offer) => `${titleOf(offer)} ${offer.item}`;
  return h(
    "section",
    { id: "ranking", class: "card" },
    h(
      "div",
      { class: "offer head" },
      h("h3", {}, items.length ? "Or ask instead" : "Ask more anyway"),
      h("span", {}, "Gain"),
      h("span", { class: "cost" }, "Cost"),
    ),
    searchable(others, { most: 5, label: "Search the items", textOf, draw }),
  );
}
