// The main card: a question, the form for what is known already, or the result. Below it, the ranking.

import * as cases from "./case.js";
import { control, wordForNumber } from "./controls.js";
import { bar, button, form, h, problem, searchable } from "./dom.js";
import { STOPS, chanceOf, percent, price, reason, spelt, verdict } from "./words.js";

export function stage(app) {
  const { view } = app.state;
  if (view.known) return knownForm(app);
  const item = view.finished ? null : (view.item ?? app.advice.item);
  return [item === null ? result(app) : question(app, app.items.get(item)), view.index == null && ranking(app, item)];
}

const heading = (text) => h("h2", { tabindex: -1, dir: "auto" }, text);
const submit = (text) => h("button", { type: "submit", class: "primary" }, text);
const cancel = (app) => button("Cancel", () => app.go(cases.viewing(app.state, {})));
const knownButton = (app) =>
  button("Enter what I already know", () => app.go(cases.viewing(app.state, { known: true })), { class: "link" });

function backButton(app) {
  const { state } = app;
  if (state.view.finished) return button("Back", () => app.go(cases.viewing(state, {})));
  return state.entries.length > 0 && button("Back", () => app.go(cases.back(state)));
}

function enter(app, entry) {
  const mistake = wordForNumber(app.columns, entry?.answers ?? []);
  if (mistake) app.complain(...mistake);
  else app.go(cases.withEntry(app.state, entry));
}

function question(app, item) {
  const { state, advice, draft } = app;
  const changing = state.view.index != null;
  const offer = !changing && advice.ranking.find((other) => other.item === item.item);
  const settled = cases.settled(state);
  const asked = item.columns.filter((name) => !settled.has(name));
  const several = item.columns.length > 1;
  const advised = changing ? state.entries[state.view.index].advised : item.item === advice.item;
  const say = (answers) => enter(app, { item: item.item, answers, advised });
  const answer = () => {
    const answers = [...draft].filter(([name]) => asked.includes(name));
    if (answers.length || !asked.length) say(answers);
    else app.complain("Give an answer, or choose “Can't get this”.");
  };
  const number = state.entries.filter((entry) => entry.item !== null).length + 1;
  const title = app.title(item.item);
  return form(
    answer,
    h("div", { class: "eyebrow" }, h("span", {}, changing ? "Change an answer" : `Question ${number}`), tag(app, offer)),
    heading(title),
    !asked.length && h("p", {}, "Its answer is known, but other items need it to be done first."),
    asked.length > 1 && h("p", { class: "quiet" }, "Leave empty whatever did not come back."),
    h(
      "div",
      { class: several && "fields" },
      asked.map((name) => control(app.columns.get(name), several ? app.label(name) : title, draft, several)),
    ),
    problem(),
    h(
      "div",
      { class: "row actions" },
      submit(changing ? "Save" : "Next"),
      button("Can't get this", () => say(null)),
      changing ? [button("Remove", () => enter(app, null)), cancel(app)] : backButton(app),
    ),
    !changing &&
      h(
        "div",
        { class: "row" },
        knownButton(app),
        button("Finish now", () => app.go(cases.viewing(state, { finished: true })), { class: "link" }),
      ),
    offer && why(app, offer),
  );
}

function tag(app, offer) {
  if (!offer) return null;
  const feesOf = (name) =>
    app.items
      .get(name)
      .requires.filter((other) => !app.items.get(other).columns.length && !app.advice.bought.includes(other))
      .flatMap((fee) => [...feesOf(fee), fee]);
  const fees = [...new Set(feesOf(offer.item))];
  const note = fees.length > 0 && h("small", {}, `, with ${fees.map(app.title).join(" and ")}`);
  return h("span", { id: "price", class: "tag" }, offer.cost ? `Costs ${price(offer.cost)}` : "Free", note);
}

function why(app, offer) {
  const { model, advice, explanation } = app;
  // Of two classes, following one shows the swing best.
  const followed = model.classes?.length === 2 ? advice.prediction : null;
  const outcome = (answer) => {
    if (followed === null) return verdict(answer);
    const chance = chanceOf(answer.proba, followed);
    return h("div", { class: "measure" }, bar(chance), h("span", {}, percent(chance)));
  };
  const label = (answer) => {
    const values = Object.values(answer.answer);
    return values.length === 1 && typeof values[0] === "boolean" ? spelt(values[0]) : answer.label;
  };
  const last = followed === null ? "The prediction becomes" : `Then the chance of “${spelt(followed)}” is`;
  const cells = (kind, contents) => h("tr", {}, contents.map((content) => h(kind, {}, content)));
  return h(
    "section",
    { id: "why" },
    h("h3", {}, "Why this question"),
    h("p", {}, reason(app, offer), model.ordered && offer.cost > 0 && " Any earlier steps are passed for good."),
    explanation.length > 0 &&
      h(
        "table",
        {},
        h("thead", {}, cells("th", ["If the answer is", "How likely", last])),
        h("tbody", {}, explanation.map((answer) => cells("td", [label(answer), percent(answer.chance), outcome(answer)]))),
      ),
  );
}

function ranking(app, current) {
  const { advice, policy, state } = app;
  const others = advice.ranking.filter((offer) => offer.item !== current);
  const most = advice.ranking.reduce((gain, offer) => Math.max(gain, offer.gain), 0);
  const row = (offer) => {
    const disabled = advice.spent + offer.cost > policy.budget + 1e-9;
    const note = disabled ? "over budget" : offer.item === advice.item && "advised";
    const contents = [
      h("span", {}, app.title(offer.item), note && h("small", {}, ` · ${note}`)),
      bar(offer.gain / most, "soft"),
      h("span", { class: "cost" }, offer.cost ? price(offer.cost) : "free"),
    ];
    return button(contents, () => app.go(cases.viewing(state, { item: offer.item })), { class: "offer", disabled });
  };
  return (
    others.length > 0 &&
    h(
      "section",
      { id: "ranking", class: "card" },
      h(
        "div",
        { class: "offer head" },
        h("h3", {}, current === null ? "Ask more anyway" : "Or ask instead"),
        h("span", {}, "Tells"),
        h("span", { class: "cost" }, "Costs"),
      ),
      searchable(others, 5, (offer) => `${app.title(offer.item)} ${offer.item}`, row, "Search the items"),
    )
  );
}

function knownForm(app) {
  const { model, state, draft } = app;
  const settled = cases.settled(state);
  const open = model.columns.filter((column) => !settled.has(column.name));
  open.sort((a, b) => draft.has(b.name) - draft.has(a.name));
  const billed = h("input", { type: "checkbox", checked: state.view.billed });
  billed.addEventListener("input", () => (state.view.billed = billed.checked));
  const save = () => enter(app, draft.size ? { item: null, answers: [...draft], billed: billed.checked } : null);
  const field = (column) => control(column, app.label(column.name), draft, true);
  return form(
    save,
    heading("What do you already know?"),
    h("p", { class: "quiet" }, "Fill in what you have, and leave the rest empty."),
    open.length > 0 &&
      h(
        "div",
        { class: "known" },
        searchable(open, 16, (column) => `${app.label(column.name)} ${column.name}`, field, "Search the questions"),
      ),
    h("label", { class: "check" }, billed, "Add their prices to the bill"),
    problem(),
    h("div", { class: "row actions" }, submit("Save"), cancel(app)),
  );
}

function result(app) {
  const { model, advice } = app;
  const count = advice.bought.filter((name) => app.items.get(name).columns.length).length;
  const strayed = advice.stop === null || app.state.entries.some((entry) => !entry.advised || !entry.answers);
  const caveat = strayed && " This case left the advised path, and no guarantee speaks for such cases.";
  const stop = STOPS[advice.stop] ?? "You finished early. The advice was to go on.";
  return h(
    "section",
    { id: "result", class: "card" },
    h("div", { class: "eyebrow" }, "Result"),
    heading(`${model.target}: ${verdict(advice)}`),
    h("p", {}, stop, ` Spent ${price(advice.spent)} on ${count} ${count === 1 ? "item" : "items"}.`),
    advice.guarantee && h("p", { class: "note" }, advice.guarantee, caveat),
    problem(),
    h("div", { class: "row actions" }, button("Download the record", app.download, { class: "primary" }), backButton(app)),
    h("div", { class: "row" }, knownButton(app)),
  );
}
