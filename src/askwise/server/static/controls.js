// The control that suits each type of column. Each keeps its answer in `draft`, a Map by column.
//
// The functions below share one argument, `field`:
//   column  its entry in the model's description, with `label` added, and a `hint` if not the usual range
//   id      of the element that the label is for
//   value   the answer so far
//   put     takes a new answer, or "" for none

import { checked, rangeHint } from "./checks.js";
import { fill, h, quiet } from "./dom.js";
import { DECLINED, spelled } from "./words.js";

const MOST_BUTTONS = 11;
const LEADING_NUMBER = /^[-+]?\d+(\.\d+)?(?=$|\s+[-–=:]\s)/; // As in "3", or "1 - Never".
const FORMATS = { time: "hh:mm", duration: "h:mm:ss" };
let controlsMade = 0;

// `compact` is for one of several columns in a form, any of which may be left empty.
export function control(column, draft, { compact = false } = {}) {
  const id = `control-${controlsMade++}`;
  const put = (value) => (value === "" ? draft.delete(column.name) : draft.set(column.name, value));
  const answer = draft.get(column.name);
  // Declining has a control of its own, unless it is one of the column's choices.
  const value = answer === DECLINED && !column.categories?.includes(DECLINED) ? undefined : answer;
  const field = { column, id, put, value };
  const caption = compact && h("label", { for: id, dir: "auto" }, column.label);
  return h("div", { class: "field", "data-column": column.name }, caption, inputsFor(field, compact));
}

// The controls for an item of several columns. `hint` goes above them if each has its own.
export function controls(columns, draft, hint) {
  const isOneQuestion = columns.every((column) => "choice" in column && column.source === columns[0].source);
  if (isOneQuestion) return tickBoxes(columns, draft);
  const fields = columns.map((column) => control(column, draft, { compact: true }));
  return [hint && columns.length > 1 && quiet(hint), h("div", { class: "fields" }, fields)];
}

// A question with several choices has a column of true or false for each, so one tick answers them all.
function tickBoxes(columns, draft) {
  const keep = () => {
    const isAnswered = none.checked || boxes.some((box) => box.checked);
    for (const [place, { name }] of columns.entries()) {
      if (isAnswered) draft.set(name, boxes[place].checked);
      else draft.delete(name);
    }
  };
  const tickChoice = () => {
    none.checked = false;
    keep();
  };
  const tickNone = () => {
    for (const box of boxes) box.checked = false;
    keep();
  };
  const checkbox = (isTicked, oninput) => h("input", { type: "checkbox", checked: isTicked, oninput });
  const boxes = columns.map(({ name }) => checkbox(draft.get(name) === true, tickChoice));
  const isNone = columns.every(({ name }) => draft.get(name) === false);
  const none = checkbox(isNone, tickNone);

  const option = (box, text) => h("label", {}, box, h("span", { dir: "auto" }, text));
  const options = columns.map((column, place) => option(boxes[place], column.choice));
  return h(
    "div",
    { class: "field", "data-column": columns[0].name },
    quiet("Tick all that apply."),
    h("div", { class: "choices" }, options, option(none, "None of these")),
  );
}

function inputsFor(field, compact) {
  const { column } = field;
  const choices = column.type === "boolean" ? [true, false, ...(column.declined ?? [])] : column.categories;
  if (choices) return compact || choices.length > MOST_BUTTONS ? menu(field, choices) : buttons(field, choices);
  if (column.type === "date") return textBox({ ...field, value: field.value?.slice(0, 10) }, { type: "date" });
  if (column.type !== "number") return textBox(field, { placeholder: FORMATS[column.type] });
  return !compact && isScale(column) ? scale(field) : numberBox(field);
}

const isScale = ({ integer, values, min, max }) => integer && values?.length > 1 && max - min < MOST_BUTTONS;

// A digit picks the choice in that place. Among choices that begin with a number, it picks that number.
function buttons({ column, id, put, value }, choices, kind = "choices") {
  const numbers = choices.map((choice) => LEADING_NUMBER.exec(choice)?.[0]);
  const byPlace = !numbers.some(Boolean);
  const option = (choice, place) => {
    const key = byPlace ? String(place + 1) : numbers[place];
    const radio = h("input", {
      type: "radio",
      name: id,
      value: String(choice),
      checked: choice === value,
      "data-key": key,
      oninput: () => put(choice),
    });
    const keyHint = byPlace && h("kbd", { "aria-hidden": "true" }, key);
    return h("label", {}, radio, h("span", { dir: "auto" }, spelled(choice)), keyHint);
  };
  return h("div", { class: kind, role: "radiogroup", "aria-label": column.label }, choices.map(option));
}

function menu({ column, id, put, value }, choices) {
  const options = choices.map((choice) => h("option", { selected: choice === value }, spelled(choice)));
  const none = h("option", { value: "" }, "Choose…");
  const oninput = () => put(choices[select.selectedIndex - 1] ?? "");
  const select = h("select", { id, "aria-label": column.label, oninput }, none, options);
  return select;
}

// Whole numbers that are few, such as a Likert item or a count. A new case may lie outside those of
// training, so there is a box for another value, unless the codebook rules that out.
function scale(field) {
  const { column, put, value } = field;
  const steps = Array.from({ length: column.max - column.min + 1 }, (_, step) => column.min + step);
  const isClosed = column.range?.[0] === column.min && column.range?.[1] === column.max;
  const pick = (step) => {
    other.value = "";
    put(step);
  };
  const type = (text) => {
    for (const radio of group.querySelectorAll("input")) radio.checked = false;
    put(text);
  };
  const group = buttons({ ...field, put: pick }, steps, "scale");
  const other = textBox(
    { ...field, put: type, value: steps.includes(value) ? "" : value },
    { "aria-label": "Another value", placeholder: "Another value", class: "other" },
  );
  return [group, !isClosed && other];
}

function numberBox(field) {
  const { column, id, put, value } = field;
  const hint = h("p", { id: `${id}-hint`, class: "quiet" });
  const updateHint = (text) => {
    const unusual = text && checked(column, text).unusual;
    hint.classList.toggle("warning", Boolean(unusual));
    fill(hint, unusual || (column.hint ?? rangeHint(column)));
  };
  const type = (text) => {
    updateHint(text);
    put(text);
  };
  updateHint(value);
  // A phone's decimal keypad has no minus sign.
  const attributes = { inputmode: column.min >= 0 && "decimal", "aria-describedby": hint.id };
  return [textBox({ ...field, put: type }, attributes), hint];
}

function textBox({ column, id, put, value }, attributes = {}) {
  const oninput = () => put(input.value.trim());
  const input = h("input", { id, type: "text", "aria-label": column.label, value, oninput, ...attributes });
  return input;
}
