// The interview. The page keeps a case's events, and shows what the backend derives from them.
//
// A backend has these functions. Each gives a promise, and fails with a Refusal.
//   describe()       the model's description, as from GET /v1/model
//   read(answers)    typed answers as values, with notes and doubts, as from POST /v1/read
//   advise(request)  the case with its advice and the page's view, as from POST /v1/case
//   pending()        only if the description has `keeps_cases`: as from GET /v1/pending
// It may also have a `token`, kept here if they fail with status 401, and `fixedPolicy`.
//
// The state, which survives a reload:
//   case   {case_id, policy, events}
//   view   what is open: {} for the advised items, {items} for others, {finished: true} for the result,
//          {change: item} for an item of the record, or {known: true} for what is known already.
//          The last two hold in `resume` the view and the draft to go back to.
//   draft  what is entered and not yet sent: `answers` by column and `marks` by item, as lists of pairs

import { button, byId, fill, h, heading } from "./dom.js";
import * as forms from "./forms.js";
import { randomHex, remembered } from "./memory.js";
import { indexed } from "./model.js";
import { changeForm, otherItems, questionForm } from "./question.js";
import { knownForm, recordList, storedCases } from "./record.js";
import { Refusal } from "./refusal.js";
import { result, status } from "./result.js";
import { stakeForm, stoppingForm } from "./stopping.js";

const NO_INTERVIEW =
  "Patches cannot be typed in, so this page cannot interview. A program can send them to v1/advise, " +
  "which openapi.json describes.";
const CHANGED_ELSEWHERE =
  "Someone else has added to this case, and the page now shows that. What you entered is not saved yet.";
const COUNTS_AS_EMPTY = "That counts as empty. Give an answer, or clear it.";
const NO_DRAFT = { answers: [], marks: [] };

const saved = remembered("open case");
let backend;

// What the views are given. `start` adds the `model`, and `show` adds the `state`, the backend's `advice` and
// `page`, and the draft as the Maps `answers` and `marks`, which the controls change.
const app = { go, whenRead, interrupt, resume, questionDraft, openCase, download };

export function startInterview(given) {
  backend = given;
  forms.enableKeyboard();
  byId("stage").addEventListener("input", keepDraft);
  return start();
}

function blank(id = randomHex(8)) {
  return { case: { case_id: id, policy: {}, events: [] }, view: {}, draft: NO_DRAFT };
}

async function start() {
  try {
    const description = await backend.describe();
    app.model = indexed(description);
    document.title = `${app.model.targets.map((target) => target.name).join(", ")} · askwise`;
    if (description.columns[0].type === "patch") draw(forms.notice("This model reads images", NO_INTERVIEW));
    else await show(saved.get() ?? blank());
  } catch (error) {
    showWhyNotStarted(error);
  }
}

function showWhyNotStarted(error) {
  if (error.status === 401) return askForToken();
  const isServerAtFault = error instanceof Refusal && error.isTemporary;
  const isCaseAtFault = app.model && saved.get() && !isServerAtFault;
  if (!isCaseAtFault) {
    return draw(forms.notice("The interview could not start", error.message, button("Try again", start)));
  }
  const buttons = [button("Download the record", download), button("New case", restart)];
  return draw(forms.notice("The open case does not suit this model", error.message, buttons));
}

// Run `work`. If the backend refuses it, the page stays, and says why in the element `place`.
function attempt(work, place) {
  return forms.oneAtATime(async () => {
    try {
      await work();
    } catch (error) {
      if (error.status === 401) askForToken();
      else forms.complainOf(error, () => attempt(work, place), place);
    }
  });
}

// Add `events` to the case, or give it another `policy`, and open `view` with `draft`.
function go(change, place) {
  return attempt(() => move(change), place);
}

async function move({ events = [], policy, view = {}, draft = currentDraft(), notes = [] }) {
  const before = app.state.case;
  const changed = { ...before, policy: policy ?? before.policy, events: [...before.events, ...events] };
  try {
    await show({ case: changed, view, draft }, notes);
  } catch (error) {
    if (error.status !== 409) throw error;
    await show({ ...app.state, case: { ...before, events: [] } });
    forms.complain(CHANGED_ELSEWHERE);
  }
}

// Have the backend read the `typed` pairs of a column and its answer, and ask about each value that it doubts
// unless it is among `recorded`. Then make the change that `changeFor` gives for the values.
function whenRead(typed, recorded, changeFor) {
  const about = (column) => (typed.length > 1 ? `${app.model.columns.get(column).label.replace(/[?:.]$/, "")}: ` : "");
  return attempt(async () => {
    const nothing = { values: {}, notes: {}, doubts: {} };
    const { values, notes, doubts } = typed.length ? await backend.read(Object.fromEntries(typed)) : nothing;
    const empty = Object.keys(values).find((column) => values[column] === null);
    if (empty) return forms.complain(about(empty) + COUNTS_AS_EMPTY, { column: empty });
    const doubted = Object.keys(doubts).filter((column) => values[column] !== recorded[column]);
    const change = { ...changeFor(values), notes: Object.values(notes) };
    if (doubted.length === 0) return move(change);
    change.events.push({ confirm: doubted });
    const ask = ([column, ...rest]) => {
      const buttons = button(`Yes, use ${values[column]}`, () => (rest.length ? ask(rest) : go(change)));
      forms.complain(`${about(column)}${doubts[column]} Is it right?`, { column, buttons });
    };
    return ask(doubted);
  });
}

// Open a form of the record. The items on the page may be out already, so `keepsItems` brings them back after it.
function interrupt(view, answers, keepsItems = false) {
  const { state } = app;
  const open = keepsItems ? withItemsKept(state.view) : state.view;
  const back = state.view.resume ?? { view: open, draft: currentDraft() };
  return go({ view: { ...view, resume: back }, draft: { answers, marks: [] } });
}

// The change that adds `events` and goes back to what `interrupt` left.
function resume(events = []) {
  return { events, ...app.state.view.resume };
}

function withItemsKept(view) {
  const items = app.page.next.items.map(({ item }) => item);
  const showsItems = !view.resume && !view.finished && items.length > 0;
  return showsItems ? { items } : view;
}

function currentDraft() {
  return { answers: [...app.answers], marks: [...app.marks] };
}

// The draft of the questions, even while a form of the record is open.
function questionDraft() {
  return app.state.view.resume?.draft ?? currentDraft();
}

function keepDraft() {
  if (byId("status").hidden) return; // No case is shown.
  app.state = { ...app.state, view: withItemsKept(app.state.view), draft: currentDraft() };
  saved.set(app.state);
}

async function show(state, notes = []) {
  const request = { ...state.case, explain: true, page: { items: state.view.items ?? null } };
  const reply = await backend.advise(request).catch((error) => {
    if (error.field?.[0] !== "stake" || state.case.policy.stake != null) throw error;
  });
  if (!reply) {
    const withStake = (stake) => ({ ...state, case: { ...state.case, policy: { ...state.case.policy, stake } } });
    return draw(stakeForm(app, (stake) => attempt(() => show(withStake(stake)))));
  }
  const { advice, page, ...derived } = reply;
  const isGone = (item) => !page.record.some((line) => line.item === item);
  const { items, change } = state.view;
  if ((items?.length > 0 && page.next.items.length === 0) || (change && isGone(change))) {
    return show({ ...state, view: {} }, notes);
  }
  const awaiting = app.model.keeps_cases && (await backend.pending());

  const { case_id: id, policy, events } = derived;
  app.state = { ...state, case: { case_id: id, policy, events } };
  saved.set(app.state);
  Object.assign(app, { advice, page, answers: new Map(state.draft.answers), marks: new Map(state.draft.marks) });
  const tools = [button("Download", download), button("New case", restart)];
  const record = [recordList(app), awaiting && storedCases(app, awaiting), !backend.fixedPolicy && stoppingForm(app)];
  draw(mainCards(), { summary: status(app), record, tools });
  if (notes.length > 0) flash(notes.join(" "));
  return undefined;
}

function mainCards() {
  const { view } = app.state;
  if (view.known) return knownForm(app);
  if (view.change) return changeForm(app, view.change);
  const asks = !view.finished && (view.items || app.page.next.items.length > 0);
  return [asks ? questionForm(app) : result(app), otherItems(app, asks)];
}

function draw(cards, { summary, record, tools } = {}) {
  fill(byId("status"), summary).hidden = !summary;
  fill(byId("record"), record);
  fill(byId("tools"), tools);
  forms.drawStage(cards);
}

function flash(text) {
  byId("stage").firstElementChild.prepend(h("p", { id: "flash", class: "note", role: "status" }, text));
}

function askForToken() {
  const input = h("input", { type: "password", required: true, pattern: "[ -~]+", title: "ASCII characters" });
  const signIn = () => {
    backend.token.set(input.value.trim());
    start();
  };
  draw(
    forms.form(
      signIn,
      heading("This server needs a token"),
      h("p", {}, "Whoever runs the server can give it to you. It is kept until this tab is closed."),
      h("label", { class: "field" }, "Token", input),
      forms.problem(),
      forms.submitButton("Continue"),
    ),
  );
  if (backend.token.get()) forms.complain("The server did not accept that token.");
}

// Whether the open case may be left: all that has been entered is in the store, or the user agrees to lose it.
function mayLeave() {
  const { case: open, draft } = saved.get() ?? blank();
  if (!app.model.keeps_cases) {
    return open.events.length === 0 || confirm("Start a new case? The answers to this one will be cleared.");
  }
  return draft.answers.length === 0 || confirm("Leave this case? What you have typed and not sent will be cleared.");
}

function restart() {
  if (mayLeave()) attempt(() => show(blank()));
}

function openCase(id, place) {
  const open = async () => {
    await show(blank(id));
    if (app.state.case.events.length === 0) flash(`No case “${id}” is stored, so this starts it.`);
  };
  if (mayLeave()) attempt(open, place);
}

function download() {
  const time = new Date().toISOString();
  const { id, target, method, policy } = app.model;
  const record = { time, model: { id, target, method, policy }, case: saved.get().case };
  Object.assign(record, { record: app.page?.record, known: app.page?.known, advice: app.advice });
  const file = new Blob([JSON.stringify(record, null, 2)], { type: "application/json" });
  const href = URL.createObjectURL(file);
  const toTheSecond = time.slice(0, 19).replaceAll(":", "-");
  h("a", { href, download: `askwise-${toTheSecond}.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
