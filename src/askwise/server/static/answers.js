// The list of what has been entered, each entry with its price and a way to change it.

import * as cases from "./case.js";
import { h, link, quiet } from "./dom.js";
import { answerText, price } from "./words.js";

export function answerList(app) {
  const { state, advice } = app;
  // The bill also holds fees, and the items behind known answers that the user chose to pay for.
  const entered = new Set(cases.itemEntries(state).map((entry) => entry.item));
  const otherCharges = advice.bought.filter((name) => !entered.has(name));
  const entryLines = state.entries.map((entry, index) => entryLine(app, entry, index));
  const chargeLines = otherCharges.map((name) => chargeLine(app.model.items.get(name)));
  return h(
    "section",
    { id: "answers", class: "card" },
    h("div", { class: "eyebrow" }, h("h3", {}, "Answers"), advice.bought.length > 0 && h("span", {}, "Cost")),
    state.entries.length === 0 && quiet("None yet. The prediction is that for an average case."),
    h("ol", {}, entryLines, chargeLines),
  );
}

function entryLine(app, entry, index) {
  const item = app.model.items.get(entry.item);
  const title = item ? item.title : "Known already";
  const change = () => app.go(cases.changing(app.state, index));
  return h(
    "li",
    { "aria-current": index === app.state.view.index && "true" },
    h("div", {}, h("div", { class: "quiet" }, title), answersOf(app.model, entry, item)),
    link("Change", change, { "aria-label": `Change ${title}` }),
    h("span", { class: "cost" }, item && entry.answers && price(item.cost)),
  );
}

function answersOf(model, entry, item) {
  if (!entry.answers) return h("i", {}, "Could not be had");
  const needsLabels = item?.columns.length !== 1;
  return entry.answers.map(([name, value]) => {
    const column = model.columns.get(name);
    return h("div", {}, needsLabels && `${column.label}: `, h("b", {}, answerText(column, value)));
  });
}

function chargeLine({ title, cost }) {
  return h("li", {}, h("div", { class: "quiet" }, title), h("span", { class: "cost" }, price(cost)));
}
