// The respondent's page. The server chooses the questions, reads the answers, and keeps each as it is given.

import { call } from "./api.js";
import { control, controls } from "./controls.js";
import { actions, button, byId, fill, h, heading, link } from "./dom.js";
import * as forms from "./forms.js";
import { randomHex, remembered } from "./memory.js";
import { DECLINED, words } from "./words.js";

const IDLE_MS = 5 * 60_000;

const settings = JSON.parse(byId("settings").textContent);
Object.assign(words, settings.words);
const say = (key, facts) => words[key].replace(/\{(\w+)\}/g, (_, name) => facts[name]);

// Who is answering
//
// The key is a secret that stays in this browser. The server asks for it, so knowing an id is not enough to
// see or change its answers. Without an id in the link the device may be shared, so nothing is remembered:
// whoever opens the page, comes back to it or finds it idle gets an interview of their own.

const inLink = [...new URLSearchParams(location.search)];
const isId = ([name, value]) => name.toLowerCase() === settings.id_parameter.toLowerCase() && value.trim() !== "";
const linkedId = inLink.find(isId)?.[1].trim();
const parameters = Object.fromEntries(inLink.filter((parameter) => !isId(parameter)));
let identity;
let idleTimer;

function newIdentity() {
  if (!linkedId) return { id: `anonymous-${randomHex(8)}`, key: randomHex(24) };
  const kept = remembered(`respondent ${linkedId}`, "localStorage");
  if (!kept.get()) kept.set({ id: linkedId, key: randomHex(24) });
  return kept.get();
}

function begin() {
  clearTimeout(idleTimer);
  identity = newIdentity();
  lastRequest = null;
  fill(byId("stage"));
  return load();
}

function watchForAnotherPerson() {
  const restartTimer = () => {
    clearTimeout(idleTimer);
    idleTimer = setTimeout(begin, IDLE_MS);
  };
  for (const kind of ["input", "keydown", "pointerdown"]) document.addEventListener(kind, restartTimer);
  // The browser's Back button may bring the page back as it was left.
  addEventListener("pagehide", () => fill(byId("stage")));
  addEventListener("pageshow", (event) => event.persisted && begin());
}

// Requests go one after another, so that an answer is never overtaken by the one that it replaced.
// If the server is away, those that wait fail with the first, and do not each wait for their own timeout.
let lastRequest = null;

async function send(turn = {}) {
  const earlier = lastRequest;
  const body = { ...identity, parameters, ...turn };
  const afterEarlier = async () => {
    await earlier?.catch((error) => {
      if (error.isTemporary) throw error;
    });
    return call("v1/interview", { body });
  };
  const request = afterEarlier();
  lastRequest = request;
  try {
    return await request;
  } catch (error) {
    // Only these refusals are in the page's language. Any other is a fault of the server or the request.
    const isWorded = [403, 409].includes(error.status) || error.column !== undefined;
    if (!isWorded) error.message = error.isTemporary ? words.no_reply : turn.page ? words.error_other : words.bad_link;
    throw error;
  } finally {
    if (lastRequest === request) lastRequest = null;
  }
}

async function load() {
  try {
    show(await send());
  } catch (error) {
    fill(byId("progress"));
    forms.drawStage(forms.notice(words.not_opened, error.message, error.isTemporary && button(words.try_again, load)));
  }
}

function show(page) {
  fill(byId("progress"), !page.finished && progress(page));
  forms.drawStage(page.finished ? thanks(page) : pageForm(page));
  if (page.finish_url) location.replace(page.finish_url);
}

function progress({ answered, questions, at_most: most }) {
  const facts = { first: answered + 1, last: answered + questions.length, most };
  return [
    h("p", { class: "quiet" }, say(questions.length > 1 ? "several_questions" : "one_question", facts)),
    h("progress", { value: answered, max: most, "aria-label": words.progress }),
  ];
}

const anotherPersonLink = () => !linkedId && link(words.another_person, begin);

function thanks(page) {
  if (page.finish_url) return forms.notice(words.thanks, words.saved);
  return forms.notice(words.thanks, `${words.saved} ${words.may_close}`, anotherPersonLink());
}

function pageForm(page) {
  const draft = new Map(Object.entries(page.answers).map(([name, value]) => [name, asTyped(value)]));
  const answersTo = (questions) => {
    const names = questions.flatMap((question) => question.columns.map(({ name }) => name));
    return { page: page.page, answers: Object.fromEntries(names.map((name) => [name, draft.get(name) ?? null])) };
  };
  // If this fails nothing is lost, since "Next" sends the whole page again, and says what is wrong with it.
  const save = (question) => send(answersTo([question])).catch(() => {});

  const attempt = (work) =>
    forms.oneAtATime(async () => {
      try {
        await work();
      } catch (error) {
        if (error.status !== 409) forms.complainOf(error, () => attempt(work));
        else forms.drawStage(forms.notice(words.not_saved, error.message, button(words.go_on, load)));
      }
    });
  const turnPage = async (confirmed) => show(await send({ ...answersTo(page.questions), confirmed, done: true }));
  const checkThenTurn = async () => {
    const checked = await send(answersTo(page.questions));
    const unusual = checked.page === page.page ? Object.entries(checked.unusual) : [];
    const ask = ([[column, question], ...rest]) => {
      const confirm = () => (rest.length ? ask(rest) : attempt(() => turnPage(Object.keys(checked.unusual))));
      forms.complain(question, { column, buttons: button(words.confirm, confirm) });
    };
    return unusual.length > 0 ? ask(unusual) : turnPage([]);
  };
  const next = () => {
    const empty = page.questions.find((question) => !question.columns.some(({ name }) => draft.has(name)));
    return empty ? forms.complain(words.give_answer, { column: empty.columns[0].name }) : attempt(checkThenTurn);
  };

  const questions = page.questions.map((question) => questionBlock(question, draft, () => save(question)));
  return forms.form(next, questions, forms.problem(), actions(forms.submitButton(words.next)), anotherPersonLink());
}

// A fraction is shown with the language's decimal mark, since it is read by that if it is edited.
function asTyped(value) {
  const isFraction = typeof value === "number" && !Number.isInteger(value);
  return isFraction && settings.decimal ? String(value).replace(".", settings.decimal) : value;
}

// The ways to decline that need a box, as pairs of an answer and its words. The study's own replace ours.
function refusalsOf(columns) {
  const isChoice = ({ type }) => type === "category" || type === "boolean";
  if (columns.every((column) => column.has_refusal && isChoice(column))) return [];
  const own = columns.length === 1 && columns[0].declined;
  return own ? own.map((label) => [label, label]) : [[DECLINED, words.decline]];
}

// A question's controls, and below them the boxes to decline it. Each clears the others.
function questionBlock({ title, columns }, draft, onchange) {
  const isSingle = columns.length === 1 && columns[0].label === title;
  const refusals = refusalsOf(columns);
  const isRefusal = (value) => refusals.some(([answer]) => answer === value);
  const entered = new Map([...draft].filter(([, value]) => !isRefusal(value)));
  const drawControls = () => (isSingle ? control(columns[0], entered) : controls(columns, entered));

  const keep = (refusal) => {
    for (const box of boxes) box.checked = box.value === refusal;
    for (const { name } of columns) {
      const answer = refusal ?? entered.get(name);
      if (answer === undefined) draft.delete(name);
      else draft.set(name, answer);
    }
  };
  const toggle = ({ target }) => {
    entered.clear();
    fill(fields, drawControls());
    keep(target.checked ? target.value : undefined);
  };
  const fields = h("div", { oninput: () => keep(undefined) }, drawControls());
  const boxes = refusals.map(([value]) => {
    const checked = columns.every(({ name }) => draft.get(name) === value);
    return h("input", { type: "checkbox", value, checked, "data-instead": true, oninput: toggle });
  });
  const labelled = boxes.map((box, place) => h("label", { class: "check" }, box, refusals[place][1]));
  return h("fieldset", { onchange }, h("legend", {}, heading(title)), fields, labelled);
}

forms.enableKeyboard();
if (!linkedId) watchForAnotherPerson();
begin();
