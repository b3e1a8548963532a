// The form that asks for one item, or for all the items of a round.

import * as cases from "./case.js";
import { whenChecked } from "./checks.js";
import { control, controls } from "./controls.js";
import { actions, button, h, heading, link, row } from "./dom.js";
import { complain, form, problem, submitButton } from "./forms.js";
import { feesOf } from "./model.js";
import { backButton, cancelButton, finishLink, knownLink, removeButton } from "./navigation.js";
import { why } from "./why.js";
import { DECLINED, price } from "./words.js";

export function questionForm(app) {
  const questions = questionsOf(app);
  return questions.length === 1 ? singleForm(app, questions[0]) : roundForm(app, questions);
}

// Each open item, with the columns to ask for it. A column that is answered, or asked above, is left out.
function questionsOf(app) {
  const taken = cases.columnsIn(cases.withoutOpenEntry(app.state).entries);
  return app.items.map((name) => {
    const item = app.model.items.get(name);
    const columns = item.columns.filter((column) => !taken.has(column));
    for (const column of columns) taken.add(column);
    return { item, columns };
  });
}

function singleForm(app, question) {
  const { item } = question;
  const changed = app.state.entries[app.state.view.index];
  // An item that is being corrected has been paid for. Any other is about to be bought.
  const isPaid = Boolean(changed?.answers);
  const offer = isPaid ? null : app.before.ranking.find((each) => each.item === item.item);
  const obstacle = isPaid ? null : obstacleTo(app, offer);
  const buy = (declined) => (obstacle ? complain(obstacle) : send(app, [question], { declined }));
  const declineLink = link("Declined to answer", () => buy([item.item]));
  const title = changed ? "Change an answer" : positionOf(app);
  return form(
    () => buy([]),
    h("div", { class: "eyebrow" }, h("span", {}, title), offer && priceTag(app, offer.cost)),
    heading(item.title),
    obstacle && h("p", { class: "note warning" }, obstacle),
    fieldsOf(app, question),
    problem(),
    actions(
      submitButton(changed ? "Save" : "Next"),
      button("Can't get this", () => send(app, [question], { passedOver: [item.item] })),
      changed ? [removeButton(app), cancelButton(app)] : backButton(app),
    ),
    row(declineLink, !changed && [knownLink(app), finishLink(app)]),
    !changed && offer && why(app, offer),
  );
}

// Why an item cannot be bought now, or null if it can.
function obstacleTo({ before, policy }, offer) {
  if (!offer) return "This item is no longer on offer.";
  const isAdvised = before.items.includes(offer.item);
  const fits = offer.cost === 0 || !cases.isOverBudget(before.spent + offer.cost, policy);
  if (isAdvised || fits) return null;
  const left = Math.max(policy.budget - before.spent, 0);
  return `This costs ${price(offer.cost)}, and only ${price(left)} of the budget is left.`;
}

function roundForm(app, questions) {
  const boxForEachItem = () => new Map(app.items.map((name) => [name, h("input", { type: "checkbox" })]));
  const passOverBoxes = boxForEachItem();
  const declineBoxes = boxForEachItem();
  const tickedIn = (boxes) => app.items.filter((name) => boxes.get(name).checked);
  const part = (question) =>
    h(
      "fieldset",
      {},
      h("legend", { dir: "auto" }, h("small", {}, priceText(question.item.cost)), question.item.title),
      fieldsOf(app, question),
      row(
        h("label", { class: "check" }, passOverBoxes.get(question.item.item), "Can't get this"),
        h("label", { class: "check" }, declineBoxes.get(question.item.item), "Declined"),
      ),
    );
  return form(
    () => send(app, questions, { passedOver: tickedIn(passOverBoxes), declined: tickedIn(declineBoxes) }),
    h("div", { class: "eyebrow" }, h("span", {}, positionOf(app)), priceTag(app, costOfRound(app))),
    heading(`Get these ${questions.length} together`),
    questions.map(part),
    problem(),
    actions(submitButton("Next"), backButton(app)),
    row(knownLink(app), finishLink(app)),
  );
}

function positionOf({ state, policy, advice }) {
  const done = cases.roundsDone(state);
  if (!(advice.next_round > done)) return `Question ${cases.itemEntries(state).length + 1}`;
  return policy.rounds ? `Round ${done + 1} of ${policy.rounds}` : `Round ${done + 1}`;
}

function fieldsOf({ model, draft }, { item, columns }) {
  if (columns.length === 0) return h("p", {}, "Its answer is known, or asked for with another item.");
  if (item.columns.length === 1) return control({ ...model.columns.get(columns[0]), label: item.title }, draft);
  const described = columns.map((name) => model.columns.get(name));
  return controls(described, draft, "Leave empty whatever did not come back.");
}

// The fees that the open items would add to the bill.
function feesDue({ model, state, items, before }) {
  const covered = cases.requestOf(model, state).free;
  const needed = new Set(items.flatMap((item) => feesOf(model, item)));
  const isPaid = (fee) => before.bought.includes(fee.item) || covered.includes(fee.item);
  const fees = [...needed].map((name) => model.items.get(name));
  return fees.filter((fee) => fee.each_round || !isPaid(fee));
}

// A fee that several items share is counted once.
function costOfRound(app) {
  const entries = [...app.items.map((item) => app.model.items.get(item)), ...feesDue(app)];
  return entries.reduce((total, entry) => total + entry.cost, 0);
}

function priceTag(app, cost) {
  const fees = feesDue(app).map((fee) => fee.title);
  const note = cost > 0 && fees.length > 0 && h("small", {}, `, with ${fees.join(" and ")}`);
  return h("span", { id: "price", class: "tag" }, priceText(cost), note);
}

const priceText = (cost) => (cost ? `Costs ${price(cost)}` : "Free");

// Add the form's answers to the case. `passedOver` names the items that could not be had, which are not
// billed, and `declined` those that were asked and got no answer, which are.
function send(app, questions, { passedOver = [], declined = [] }) {
  const unanswered = [...passedOver, ...declined];
  const answered = questions.filter(({ item }) => !unanswered.includes(item.item));
  const isEmpty = ({ columns }) => columns.length > 0 && !columns.some((column) => app.draft.has(column));
  const empty = answered.find(isEmpty);
  if (empty) {
    const which = questions.length > 1 ? ` to “${empty.item.title}”` : "";
    return complain(`Give an answer${which}, or choose “Can't get this”.`, { column: empty.columns[0] });
  }
  const asked = answered.flatMap(({ columns }) => columns);
  const typed = [...app.draft].filter(([column]) => asked.includes(column));
  return whenChecked(app.model.columns, typed, (answers) => {
    const answersTo = (name, columns) => {
      if (passedOver.includes(name)) return null;
      if (declined.includes(name)) return columns.map((column) => [column, DECLINED]);
      return answers.filter(([column]) => columns.includes(column));
    };
    const entryOf = ({ item: { item }, columns }) => ({
      ...placeOf(app, item),
      item,
      answers: answersTo(item, columns),
    });
    app.go(cases.withEntries(app.model, app.state, questions.map(entryOf)));
  });
}

// Where the entry for `item` stands in the case: its step, its round, and whether it was advised.
function placeOf({ state, advice, policy, explained }, item) {
  const changed = state.entries[state.view.index];
  if (changed) return changed;
  const advised = advice.items.includes(item);
  const countsRounds = policy.rounds != null || policy.per_round != null;
  const adviceForItem = advised ? advice : explained;
  const nextRound = adviceForItem?.next_round ?? cases.roundsDone(state) + 1;
  return { advised, step: cases.nextStep(state), round: countsRounds ? nextRound : undefined };
}
