// Forms: submitting them, saying what is wrong, and answering by keyboard.

import { actions, button, byId, fill, h, heading } from "./dom.js";
import { Refusal } from "./refusal.js";
import { words } from "./words.js";

const ONE_NUMBER_MS = 1000; // Digits typed this close together belong to one number.

export function form(submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  // A complaint is about the answers as they were, so a change to them ends it.
  const oninput = () => fill(element.querySelector(".problem"));
  const element = h("form", { class: "card", autocomplete: "off", onsubmit, oninput }, children);
  return element;
}

export const submitButton = (text, attributes = {}) =>
  h("button", { type: "submit", class: "primary", ...attributes }, text);

// The place for complaints. The main card's has the id "problem".
export const problem = (id = "problem") => h("div", { id, class: "problem", role: "alert" });

export const notice = (title, text, buttons) =>
  h("section", { class: "card" }, heading(title), h("p", {}, text), problem(), buttons && actions(buttons));

// Show `message` with any `buttons` that resolve it, and move to the control of `column`.
export function complain(message, { column, buttons, place = "problem" } = {}) {
  const shown = fill(byId(place), h("p", {}, message), buttons && actions(buttons));
  const fields = [...document.querySelectorAll("[data-column]")];
  const field = fields.find((each) => each.dataset.column === column);
  if (field) focusOn(field.querySelector("input[type=text]") ?? field.querySelector("input, select"));
  shown.scrollIntoView({ block: "nearest" });
}

// Show why a request failed, with a button to send it again if that may help.
export function complainOf(error, retry, place) {
  if (!(error instanceof Refusal)) throw error;
  const buttons = error.isTemporary && button(words.try_again, retry);
  complain(error.message, { column: error.column, buttons, place });
}

// Run `work`, unless earlier work is still waiting for its answer.
export async function oneAtATime(work) {
  if (document.body.ariaBusy === "true") return;
  document.body.ariaBusy = "true";
  try {
    await work();
  } finally {
    document.body.ariaBusy = "false";
  }
}

// Put `content` in the main card's place, ready for the first answer.
export function drawStage(...content) {
  const card = fill(byId("stage"), content).firstElementChild;
  const firstField = card.querySelector(".field");
  const chosen = firstField?.querySelector("input:checked");
  focusOn(chosen ?? firstField?.querySelector("input, select") ?? card.querySelector("h2"));
  scrollTo(0, 0);
}

function focusOn(element) {
  element.focus({ preventScroll: true });
  if (element.type === "text") element.setSelectionRange(element.value.length, element.value.length);
}

// Enter sends the answers, and a digit picks a choice of the question that has the focus.
export function enableKeyboard() {
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    if (event.key === "Enter") pressEnter(event);
    else if (/^\d$/.test(event.key)) pressDigit(event);
  });
}

function pressEnter(event) {
  const { target } = event;
  // A held key would otherwise answer one question after another.
  if (event.repeat || target.type === "search") return event.preventDefault();
  if (target.closest("button, summary, a, option")) return;
  event.preventDefault();
  // On a box such as "Prefer not to say", Enter means to tick it, and not to send the answer that it replaces.
  if (target.matches("[data-instead]:not(:checked)")) target.click();
  else (target.form ?? document.querySelector("#stage form"))?.requestSubmit();
}

// The field that has the focus, or else the only one of the question or the card that has it.
function fieldInFocus(target) {
  const fields = (target.closest("fieldset, .card") ?? byId("stage")).querySelectorAll("[data-column]");
  return target.closest("[data-column]") ?? (fields.length === 1 ? fields[0] : null);
}

let typedBefore = { digits: "", time: 0, field: null };

function pressDigit(event) {
  const { target } = event;
  if (target.matches("select, option, input:not([type=radio], [type=checkbox])")) return;
  const field = fieldInFocus(target);
  if (!field) return;

  const continues = field === typedBefore.field && event.timeStamp - typedBefore.time < ONE_NUMBER_MS;
  const joined = (continues ? typedBefore.digits : "") + event.key;
  const choices = [...field.querySelectorAll("[data-key]")];
  const choiceFor = (digits) => choices.find((choice) => choice.dataset.key === digits);
  const textBox = field.querySelector("input[type=text]");
  // Without a box for other values, a second digit that completes no choice corrects the first.
  const choice = choiceFor(joined) ?? (textBox ? null : choiceFor(event.key));
  typedBefore = { digits: choice?.dataset.key ?? joined, time: event.timeStamp, field };

  if (choice) {
    choice.focus();
    choice.click();
  } else if (textBox) {
    event.preventDefault();
    textBox.value = joined;
    textBox.dispatchEvent(new Event("input", { bubbles: true }));
    focusOn(textBox);
  }
}
