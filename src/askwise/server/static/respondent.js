// The respondent's page. The server chooses the questions and keeps the answers, each as soon as it is given.

import { call } from "./api.js";
import { checked, whenChecked } from "./checks.js";
import { control, controls } from "./controls.js";
import { actions, button, byId, fill, h, heading, link } from "./dom.js";
import * as forms from "./forms.js";
import { remembered } from "./memory.js";
import { randomHex } from "./random.js";
import { DECLINED } from "./words.js";

const REFUSAL = /\bnot (to )?(say|answer)\b/i;

// The id comes from the address, or is made up. The key is a secret that stays in this browser, and the
// server asks for it, so knowing an id is not enough to see or change its answers.
const idInAddress = new URLSearchParams(location.search).get("id")?.trim() ?? "";
const identity = remembered(`respondent ${idInAddress}`, "localStorage");

function newIdentity() {
  identity.set({ id: idInAddress || `anonymous-${randomHex(8)}`, key: randomHex(24) });
}

// Requests go one after another, so that an answer is never overtaken by the one that it replaced.
// If the server is away, those that wait fail with the first, and do not each wait for their own timeout.
let lastRequest = null;

async function send(turn = {}) {
  const earlier = lastRequest;
  const afterEarlier = async () => {
    await earlier?.catch((error) => {
      if (error.isTemporary) throw error;
    });
    return call("v1/interview", { body: { ...identity.get(), ...turn } });
  };
  const request = afterEarlier();
  lastRequest = request;
  try {
    return await request;
  } finally {
    if (lastRequest === request) lastRequest = null;
  }
}

async function start() {
  if (!identity.get()) newIdentity();
  try {
    show(await send());
  } catch (error) {
    const retry = error.isTemporary && button("Try again", start);
    forms.drawStage(forms.notice("The questionnaire could not be opened", error.message, retry));
  }
}

function show(page) {
  fill(byId("progress"), !page.finished && progress(page));
  forms.drawStage(page.finished ? thanks(page) : pageForm(page));
  if (page.finish_url) location.replace(page.finish_url);
}

function progress({ answered, questions, at_most: atMost }) {
  const last = answered + questions.length;
  const position = questions.length > 1 ? `Questions ${answered + 1} to ${last}` : `Question ${last}`;
  return [
    h("p", { class: "quiet" }, `${position} of at most ${atMost}`),
    h("progress", { value: answered, max: atMost, "aria-label": "Progress" }),
  ];
}

function thanks(page) {
  const startAnother = () => {
    newIdentity();
    start();
  };
  // On a shared device, an address without an id serves one person after another.
  const another = !idInAddress && !page.finish_url && link("Start again for another person", startAnother);
  const text = page.finish_url ? "Your answers are saved." : "Your answers are saved. You can close this page.";
  return forms.notice("Thank you", text, another);
}

function pageForm(page) {
  const asked = page.questions.flatMap((question) => question.columns);
  const columns = new Map(asked.map((column) => [column.name, column]));
  const draft = new Map(Object.entries(page.answers));
  const turnWith = (answers) => ({ page: page.page, answers: Object.fromEntries(answers) });

  // A value that needs a correction or a confirmation waits for "Next", and is not stored until then.
  const acceptedAnswer = (name) => {
    const { value, error, unusual } = draft.has(name) ? checked(columns.get(name), draft.get(name)) : {};
    return error || unusual ? null : (value ?? null);
  };
  const save = () => {
    const answers = [...columns.keys()].map((name) => [name, acceptedAnswer(name)]);
    // If this fails nothing is lost, since each request holds the whole page, and "Next" reports a failure.
    send(turnWith(answers)).catch(() => {});
  };

  const submit = (answers) =>
    forms.oneAtATime(async () => {
      const emptied = [...columns.keys()].map((name) => [name, null]);
      try {
        show(await send({ ...turnWith([...emptied, ...answers]), done: true }));
      } catch (error) {
        forms.complainOf(error, () => submit(answers));
      }
    });
  const next = () => {
    const isEmpty = (question) => !question.columns.some(({ name }) => draft.has(name));
    const empty = page.questions.find(isEmpty);
    if (!empty) return whenChecked(columns, [...draft], submit);
    const which = page.questions.length > 1 ? ` to “${empty.title}”` : ".";
    return forms.complain(`Please give an answer${which}`, { column: empty.columns[0].name });
  };

  const questions = page.questions.map((question) => questionBlock(question, draft, save));
  return forms.form(next, questions, forms.problem(), actions(forms.submitButton("Next")));
}

// A question's controls, and below them the box to decline it. Either one clears the other.
function questionBlock(question, draft, onchange) {
  const { title, columns } = question;
  const isSingle = columns.length === 1 && columns[0].label === title;
  const drawControls = () => (isSingle ? control(columns[0], draft) : controls(columns, draft));
  const isDeclined = (column) => draft.get(column.name) === DECLINED;

  const answerInstead = (event) => {
    const answered = event.target.closest(".field").dataset.column;
    for (const column of columns.filter(isDeclined)) {
      if (column.name !== answered) draft.delete(column.name);
    }
    decline.checked = false;
  };
  const toggleDeclined = () => {
    for (const { name } of columns) {
      if (decline.checked) draft.set(name, DECLINED);
      else draft.delete(name);
    }
    fill(fields, drawControls());
  };
  const fields = h("div", { oninput: answerInstead }, drawControls());
  const decline = h("input", { type: "checkbox", checked: columns.every(isDeclined), oninput: toggleDeclined });
  // A question whose own choices include a way to decline keeps its author's wording.
  const hasOwnChoice = isSingle && columns[0].categories?.some((choice) => REFUSAL.test(choice));
  const declineBox = !hasOwnChoice && h("label", { class: "check" }, decline, DECLINED);
  return h("fieldset", { onchange }, h("legend", {}, heading(title)), fields, declineBox);
}

forms.enableKeyboard();
start();
