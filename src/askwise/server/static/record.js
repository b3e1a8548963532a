// The record of the case, with the ways to change it: going back, what is known already, and other stored cases.

import { control } from "./controls.js";
import { actions, button, h, heading, link, quiet, searchable } from "./dom.js";
import { form, problem, submitButton } from "./forms.js";
import { DECLINED, answerText, price, roundName } from "./words.js";

const STATES = { pending: "Result to come", unavailable: "Could not be had", no_result: "No result" };
const STORED_PROBLEM = "stored-problem";

// A Map of every answer in the record, by column.
export function recordedAnswers({ record, known }) {
  return new Map([...record.flatMap((line) => Object.entries(line.answers)), ...Object.entries(known)]);
}

// Answers as a draft. A refusal is a mark, and has no place in a field.
const asDraft = (answers) => Object.entries(answers).filter(([, value]) => value !== DECLINED);

export function recordList(app) {
  const { model, page, advice } = app;
  const isKnown = (column) => Object.hasOwn(page.known, column);
  const isSuperseded = ({ item, state }) => state === "unavailable" && model.items.get(item).columns.every(isKnown);
  const lines = page.record.filter((line) => !isSuperseded(line)).map((line) => recordLine(app, line));
  if (Object.keys(page.known).length > 0) lines.unshift(knownLine(app));
  return h(
    "section",
    { id: "answers", class: "card" },
    h("div", { class: "eyebrow" }, h("h3", {}, "Answers"), advice.bought.length > 0 && h("span", {}, "Cost")),
    lines.length === 0 && quiet("None yet. The prediction is that for an average case."),
    h("ol", {}, lines),
  );
}

function recordLine(app, line) {
  const item = app.model.items.get(line.item);
  const title = line.round == null ? item.title : `${item.title} · ${roundName(line.round, app.page.policy)}`;
  const withheld = app.advice.withheld.find((each) => each.item === line.item);
  const answers = answerLines(app.model, line.answers, item.columns.length > 1);
  return h(
    "li",
    { "aria-current": line.item === app.state.view.change && "true" },
    h(
      "div",
      {},
      h("div", { class: "quiet" }, title),
      STATES[line.state] && h("i", {}, STATES[line.state]),
      withheld ? [h("s", {}, answers), h("div", { class: "warning" }, `Not used. ${withheld.reason}`)] : answers,
    ),
    item.columns.length > 0 && changeLink(app, line),
    h("span", { class: "cost" }, line.state !== "unavailable" && price(line.cost)),
  );
}

export function changeLink(app, line) {
  const isLate = line.state === "pending" || line.state === "unavailable";
  const keepsItems = isLate && app.page.next.round != null;
  const change = () => app.interrupt({ change: line.item }, asDraft(line.answers), keepsItems);
  const verb = line.state === "pending" ? "Enter" : "Change";
  return link(verb, change, { "aria-label": `${verb} ${app.model.items.get(line.item).title}` });
}

function knownLine(app) {
  const contents = [h("div", { class: "quiet" }, "Known already"), answerLines(app.model, app.page.known, true)];
  const change = link("Change", () => openKnown(app), { "aria-label": "Change Known already" });
  return h("li", {}, h("div", {}, contents), change, h("span", { class: "cost" }));
}

function answerLines(model, answers, needsLabels) {
  return Object.entries(answers).map(([name, value]) => {
    const column = model.columns.get(name);
    return h("div", {}, needsLabels && `${column.label}: `, h("b", {}, answerText(column, value)));
  });
}

// It takes back the last order. Its answers and marks return to the form, so they need not be entered again.
export function backButton(app) {
  const { state, page } = app;
  if (state.view.finished) return button("Back", () => app.go({}));
  const items = page.last_order;
  const back = () => {
    const lines = page.record.filter((line) => items.includes(line.item));
    const markOf = ({ state: mark, answers }) => (Object.values(answers).includes(DECLINED) ? "declined" : mark);
    const marks = lines.map((line) => [line.item, markOf(line)]);
    const draft = {
      answers: [...app.answers, ...lines.flatMap((line) => asDraft(line.answers))],
      marks: [...app.marks, ...marks.filter(([, mark]) => ["pending", "unavailable", "declined"].includes(mark))],
    };
    app.go({ events: [{ cancel: items }], view: { items }, draft });
  };
  return items.length > 0 && button("Back", back);
}

// What is known already

const openKnown = (app) => app.interrupt({ known: true }, asDraft(app.page.known), app.page.next.round != null);

export const knownLink = (app) => link("Enter what I already know", () => openKnown(app));

export function knownForm(app) {
  const { model, page, answers } = app;
  const recorded = recordedAnswers(page);
  const open = [...model.columns.values()].filter(({ name }) => Object.hasOwn(page.known, name) || !recorded.has(name));
  const filled = open.filter((column) => answers.has(column.name));
  const fields = searchable([...filled, ...open.filter((column) => !filled.includes(column))], {
    most: Math.max(16, filled.length),
    label: "Search the questions",
    textOf: (column) => `${column.label} ${column.name}`,
    draw: (column) => control(column, answers, { compact: true }),
  });

  const oninput = () => {
    app.state.view.billed = billed.checked; // Kept with the draft, over a reload.
  };
  const billed = h("input", { type: "checkbox", checked: app.state.view.billed, oninput });
  const emptied = Object.fromEntries(Object.keys(page.known).map((column) => [column, null]));
  const changeFor = (values) => {
    const all = { ...emptied, ...values };
    if (Object.keys(all).length === 0) return app.resume();
    return app.resume([billed.checked ? { answer: all } : { know: all, with_fees: true }]);
  };
  return form(
    () => app.whenRead([...answers], page.known, changeFor),
    heading("What do you already know?"),
    quiet("Fill in what you have, and leave the rest empty."),
    open.length > 0 && h("div", { class: "known" }, fields),
    h("label", { class: "check" }, billed, "Add their prices to the bill"),
    problem(),
    actions(
      submitButton("Save"),
      Object.keys(page.known).length > 0 && button("Remove", () => app.go(changeFor({}))),
      button("Cancel", () => app.go(app.resume())),
    ),
  );
}

// The store

export function storedCases(app, awaiting) {
  const input = h("input", { type: "text", "aria-label": "Case id", placeholder: "Case id", required: true });
  const onsubmit = (event) => {
    event.preventDefault();
    if (input.value.trim()) app.openCase(input.value.trim(), STORED_PROBLEM);
  };
  const draw = ({ case_id: id, started, pending }) => {
    const titles = pending.map((item) => app.model.items.get(item).title).join(", ");
    const when = new Date(started).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
    return h("div", {}, link(id, () => app.openCase(id, STORED_PROBLEM)), quiet(`${when} · ${titles}`));
  };
  const textOf = (each) => each.case_id;
  return h(
    "section",
    { id: "stored", class: "card" },
    h("h3", {}, "This case: ", h("span", { id: "case-id", class: "name" }, String(app.state.case.case_id))),
    h("form", { class: "row", autocomplete: "off", onsubmit }, input, h("button", { type: "submit" }, "Open or start")),
    problem(STORED_PROBLEM),
    awaiting.length > 0 && [
      h("h3", {}, "Cases with results to come"),
      searchable(awaiting, { most: 5, label: "Search the ids", textOf, draw }),
    ],
  );
}
