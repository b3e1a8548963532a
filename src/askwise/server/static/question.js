// The forms that ask for items: one, a round of them, or one of the record again. Below them, the other items.
//
// An item gets its answers, or else one of the marks below.

import { control, controls } from "./controls.js";
import { actions, bar, button, fill, h, heading, link, quiet, row, searchable } from "./dom.js";
import { complain, form, problem, submitButton } from "./forms.js";
import { backButton, knownLink, recordedAnswers } from "./record.js";
import { why } from "./why.js";
import { DECLINED, price, roundName } from "./words.js";

const MARKS = { pending: "Result to come", unavailable: "Can't get this", declined: "Declined" };
const OVER_BUDGET = "This does not fit the budget, once the compulsory items are paid for.";

export function questionForm(app) {
  const questions = app.page.next.items.map(({ item, columns }) => ({ item: app.model.items.get(item), columns }));
  if (questions.length === 0) {
    const advised = link("Go back to the advice", () => app.go({}));
    return h("section", { class: "card" }, heading("Choose an item below"), problem(), advised);
  }
  return questions.length === 1 ? singleForm(app, questions[0]) : roundForm(app, questions);
}

function singleForm(app, question) {
  const { item } = question;
  const marked = (mark) => () => send(app, [question], new Map([[item.item, mark]]));
  return form(
    () => send(app, [question], new Map()),
    eyebrow(app),
    heading(item.title),
    condition(item),
    adviceNote(app),
    fieldsOf(app, question),
    problem(),
    actions(
      submitButton("Next"),
      question.columns.length > 0 && button(MARKS.pending, marked("pending")),
      button(MARKS.unavailable, marked("unavailable")),
      backButton(app),
    ),
    row(
      link("Declined to answer", marked("declined")),
      joinsRound(app) && leaveOutLink(app, item),
      knownLink(app),
      link("Finish now", () => finish(app, [question], new Map())),
    ),
    why(app, item),
  );
}

function roundForm(app, questions) {
  const restToCome = () => {
    const open = questions.filter((question) => !isFilled(app, question, app.marks));
    send(app, questions, new Map([...app.marks, ...open.map(({ item }) => [item.item, "pending"])]));
  };
  return form(
    () => send(app, questions, app.marks),
    eyebrow(app),
    heading(`Get these ${questions.length} together`),
    adviceNote(app),
    questions.map((question) => partOfRound(app, question)),
    problem(),
    actions(submitButton("Next"), button("The rest are to come", restToCome), backButton(app)),
    row(
      knownLink(app),
      link("Finish now", () => finish(app, questions, app.marks)),
    ),
  );
}

// An answer clears the item's mark, and a mark clears its answers, so that all that is sent can be seen.
function partOfRound(app, question) {
  const { item, columns } = question;
  const setMark = (mark) => {
    if (mark) app.marks.set(item.item, mark);
    else app.marks.delete(item.item);
    for (const box of boxes) box.checked = box.value === mark;
  };
  const tick = ({ target }) => {
    setMark(target.checked && target.value);
    for (const column of columns) app.answers.delete(column);
    fill(fields, fieldsOf(app, question));
  };
  const boxFor = (value) => {
    const checked = app.marks.get(item.item) === value;
    return h("input", { type: "checkbox", value, checked, "data-instead": true, oninput: tick });
  };
  if (columns.some((column) => app.answers.has(column))) app.marks.delete(item.item);
  const feesDue = item.requires.filter((name) => app.page.next.fees.includes(name));
  const fees = feesDue.map((name) => app.model.items.get(name).title);
  const boxes = Object.keys(MARKS).map(boxFor);
  const fields = h("div", { oninput: () => setMark(null) }, fieldsOf(app, question));
  return h(
    "fieldset",
    {},
    h("legend", { dir: "auto" }, h("small", {}, [priceText(item.cost), ...fees].join(", and ")), item.title),
    condition(item),
    fields,
    row(
      boxes.map((box) => h("label", { class: "check" }, box, MARKS[box.value])),
      leaveOutLink(app, item),
    ),
  );
}

function fieldsOf({ model, answers }, { item, columns }) {
  if (columns.length === 0) return h("p", {}, "Its answer is known, or asked for with another item.");
  if (item.columns.length === 1) return control({ ...model.columns.get(columns[0]), label: item.title }, answers);
  const described = columns.map((name) => model.columns.get(name));
  return controls(described, answers, "Leave empty whatever did not come back.");
}

const condition = (item) => item.only_if && quiet(`Only if ${item.only_if}.`);
const priceText = (cost) => (cost ? `Costs ${price(cost)}` : "Free");
const namesOnForm = ({ page }) => page.next.items.map(({ item }) => item);
const joinsRound = ({ page }) => page.next.round != null && page.policy.per_round !== 1;

function eyebrow({ model, page }) {
  const { round, cost, fees } = page.next;
  const { rounds } = page.policy;
  const asked = page.record.filter((line) => line.state !== "fee").length;
  const outOf = round <= rounds ? ` of ${rounds}` : "";
  const position = round == null ? `Question ${asked + 1}` : roundName(round, page.policy) + outOf;
  const titles = fees.map((fee) => model.items.get(fee).title);
  const withFees = cost > 0 && fees.length > 0 && h("small", {}, `, with ${titles.join(" and ")}`);
  const tag = h("span", { id: "price", class: "tag" }, priceText(cost), withFees);
  return h("div", { class: "eyebrow" }, h("span", {}, position), tag);
}

function adviceNote(app) {
  const { model, advice, page } = app;
  const onForm = namesOnForm(app);
  const isAdvised = onForm.length === advice.items.length && onForm.every((item) => advice.items.includes(item));
  if (isAdvised) return null;
  const advised = advice.items.map((item) => model.items.get(item).title).join(", ");
  const text = page.next.fits ? `The advice is ${advised ? `to get: ${advised}` : "to stop."}` : OVER_BUDGET;
  const follow = link("Follow the advice", () => app.go({}));
  return h("p", { class: page.next.fits ? "note" : "note warning" }, text, " ", follow);
}

function leaveOutLink(app, item) {
  const items = namesOnForm(app).filter((name) => name !== item.item);
  return link("Leave out", () => app.go({ view: { items } }), { "aria-label": `Leave out ${item.title}` });
}

const hasAnswer = (app, { columns }) => columns.some((column) => app.answers.has(column));
const isFilled = (app, question, marks) => marks.has(question.item.item) || hasAnswer(app, question);

// What has been entered is kept, and the items that have nothing are not ordered.
function finish(app, questions, marks) {
  const filled = questions.filter((question) => isFilled(app, question, marks));
  const view = { finished: true };
  return filled.length > 0 ? send(app, filled, marks, view) : app.go({ view });
}

// Order the items of `questions`, with their answers or their `marks`.
function send(app, questions, marks, view = {}) {
  const items = questions.map(({ item }) => item.item);
  const markedAs = (mark) => questions.filter(({ item }) => marks.get(item.item) === mark);
  const unavailable = markedAs("unavailable").map(({ item }) => item.item);
  if (!app.page.next.fits && unavailable.length < items.length) return complain(OVER_BUDGET);
  const empty = questions.find((question) => question.columns.length > 0 && !isFilled(app, question, marks));
  if (empty) return askForAnswer(empty, questions.length > 1);

  const asked = markedAs(undefined).flatMap(({ columns }) => columns);
  const declined = markedAs("declined").flatMap(({ columns }) => columns.map((column) => [column, DECLINED]));
  const onForm = questions.flatMap(({ columns }) => columns);
  const draft = {
    answers: [...app.answers].filter(([column]) => !onForm.includes(column)),
    marks: [...app.marks].filter(([item]) => !items.includes(item)),
  };
  const typed = [...app.answers].filter(([column]) => asked.includes(column));
  return app.whenRead(typed, {}, (values) => {
    const answer = { ...values, ...Object.fromEntries(declined) };
    const events = [{ order: items }];
    if (unavailable.length > 0) events.push({ unavailable });
    if (Object.keys(answer).length > 0) events.push({ answer });
    return { events, view, draft };
  });
}

function askForAnswer({ item, columns }, isOneOfSeveral) {
  const which = isOneOfSeveral ? ` to “${item.title}”` : "";
  const message = `Give an answer${which}, or choose “${MARKS.pending}” or “${MARKS.unavailable}”.`;
  complain(message, { column: columns[0] });
}

// A late result, or a correction. The item keeps its round, and nothing else that was ordered changes.
export function changeForm(app, name) {
  const item = app.model.items.get(name);
  const line = app.page.record.find((each) => each.item === name);
  const recorded = recordedAnswers(app.page);
  const columns = item.columns.filter((column) => Object.hasOwn(line.answers, column) || !recorded.has(column));
  const all = (value) => Object.fromEntries(columns.map((column) => [column, value]));
  const isUnavailable = line.state === "unavailable";
  const withinBudget = (save) => () => {
    if (line.fits !== false) return save();
    const message = `This costs ${price(line.cost)}, which takes the case over its budget.`;
    return complain(message, { buttons: button("Record it anyway", save) });
  };
  const save = () => {
    if (!hasAnswer(app, { columns })) return askForAnswer({ item, columns }, false);
    const typed = [...app.answers].filter(([column]) => columns.includes(column));
    return app.whenRead(typed, line.answers, (values) => app.resume([{ answer: { ...all(null), ...values } }]));
  };
  const adding = (event) => () => app.go(app.resume([event]));
  const title = line.state === "pending" ? "Enter a result" : "Change an answer";
  const tag = isUnavailable && h("span", { id: "price", class: "tag" }, priceText(line.cost));
  return form(
    withinBudget(save),
    h("div", { class: "eyebrow" }, h("span", {}, title), tag),
    heading(item.title),
    condition(item),
    fieldsOf(app, { item, columns }),
    problem(),
    actions(
      submitButton("Save"),
      line.state === "answered" && button(MARKS.pending, adding({ answer: all(null) })),
      !isUnavailable && button(MARKS.unavailable, adding({ unavailable: [name] })),
      button("Cancel", () => app.go(app.resume())),
    ),
    row(
      link("Declined to answer", withinBudget(adding({ answer: all(DECLINED) }))),
      link("Remove", adding({ cancel: [name] })),
    ),
  );
}

// The other items on offer. Any that fits may join the round on the form, or else take the form's place.
export function otherItems(app, asks) {
  const { model, advice, page } = app;
  // While the result is shown in the form's place, the items that the form would hold are on offer too.
  const onForm = asks ? [] : page.next.items.map(({ item }) => ({ item, isOnForm: true }));
  const offers = [...onForm, ...page.others];
  if (offers.length === 0) return null;
  offers.sort((one, other) => (one.fits === false) - (other.fits === false));
  const joins = joinsRound(app);
  const isFull = joins && page.next.items.length >= page.policy.per_round;
  const gainOf = ({ item, gain }) => gain ?? advice.ranking?.find((offer) => offer.item === item)?.gain ?? 0;
  const largestGain = offers.reduce((largest, offer) => Math.max(largest, gainOf(offer)), 0);
  const titleOf = (offer) => model.items.get(offer.item).title;

  const draw = (offer) => {
    const { item, cost, isOnForm, fits = true } = offer;
    const note = fits ? advice.items.includes(item) && "advised" : isFull ? "the round is full" : "over budget";
    const contents = [
      h("span", {}, titleOf(offer), note && h("small", {}, ` · ${note}`)),
      bar(gainOf(offer) / largestGain, "soft"),
      h("span", { class: "cost" }, !isOnForm && (cost ? price(cost) : "free")),
    ];
    const items = joins ? [...namesOnForm(app), item] : [item];
    // The advised item comes with the rest of its round.
    const view = isOnForm || (!joins && !app.state.view.items && item === advice.item) ? {} : { items };
    return button(contents, () => app.go({ view }), { class: "offer", disabled: !fits });
  };
  const title = !asks ? "Ask more anyway" : joins ? "Add to this round" : "Or ask instead";
  const textOf = (offer) => `${titleOf(offer)} ${offer.item}`;
  return h(
    "section",
    { id: "ranking", class: "card" },
    h("div", { class: "offer head" }, h("h3", {}, title), h("span", {}, "Gain"), h("span", { class: "cost" }, "Cost")),
    searchable(offers, { most: 5, label: "Search the items", textOf, draw }),
  );
}
