// The control that suits each type of column. Each keeps its answer in `draft`, a Map by column.
//
// The functions below share one argument, `field`:
//   column  its entry in the model's description, with its `label` and a `hint` added
//   id      of the element that the label is for
//   value   the answer so far
//   put     takes a new answer, or "" for none

import { h, quiet } from "./dom.js";
import { answerText, words } from "./words.js";

const MOST_BUTTONS = 11;
const LEADING_NUMBER = /^[-+]?\d+(\.\d+)?(?=$|\+$|\s)/; // As in "3", "1 - Never" or "4 or more".
const FORMATS = { time: "hh:mm", duration: "h:mm:ss" };
let controlsMade = 0;

// `compact` is for one of several columns in a form, any of which may be left empty.
export function control(column, draft, { compact = false } = {}) {
  const id = `control-${controlsMade++}`;
  const put = (value) => (value === "" ? draft.delete(column.name) : draft.set(column.name, value));
  const field = { column, id, put, value: draft.get(column.name) };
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
    quiet(words.tick_all),
    h("div", { class: "choices" }, options, option(none, words.none_of_these)),
  );
}

function inputsFor(field, compact) {
  const { column } = field;
  const choices = column.type === "boolean" ? [true, false, ...(column.declined ?? [])] : column.categories;
  if (choices) return compact || choices.length > MOST_BUTTONS ? menu(field, choices) : buttons(field, choices);
  if (column.type === "date") return dateBox(field);
  if (column.type !== "number") return textBox(field, { placeholder: FORMATS[column.type] });
  return !compact && isScale(column) ? scale(field) : numberBox(field);
}

const isScale = ({ integer, values, min, max }) => integer && values?.length > 1 && max - min < MOST_BUTTONS;

// One rule: typing the number that a choice shows picks it. A choice whose label has no number shows its key.
// Keys count on from the labels that have one, as on a scale with words at its ends, and otherwise from 1.
function keysOf(labels) {
  const numbers = labels.map((label) => LEADING_NUMBER.exec(label)?.[0]);
  if (numbers.every(Boolean) && new Set(numbers).size === numbers.length) return numbers;
  const firstKeys = new Set(numbers.flatMap((number, place) => (number ? [number - place] : [])));
  const [first] = firstKeys.size === 1 && [...firstKeys][0] >= 0 ? firstKeys : [1];
  return labels.map((_, place) => String(first + place));
}

function buttons({ column, id, put, value }, choices, kind = "choices") {
  const labels = choices.map((choice) => (kind === "scale" ? String(choice) : answerText(column, choice)));
  const keys = keysOf(labels);
  const option = (choice, place) => {
    const [label, key] = [labels[place], keys[place]];
    const radio = h("input", {
      type: "radio",
      name: id,
      value: String(choice),
      checked: choice === value,
      "data-key": key,
      oninput: () => put(choice),
    });
    const keyHint = LEADING_NUMBER.exec(label)?.[0] !== key && h("kbd", { "aria-hidden": "true" }, key);
    return h("label", {}, radio, h("span", { dir: "auto" }, label), keyHint);
  };
  return h("div", { class: kind, role: "radiogroup", "aria-label": column.label }, choices.map(option));
}

function menu({ column, id, put, value }, choices) {
  const options = choices.map((choice) => h("option", { selected: choice === value }, answerText(column, choice)));
  const none = h("option", { value: "" }, words.choose);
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
    { "aria-label": words.another_value, placeholder: words.another_value, class: "other" },
  );
  return [group, !isClosed && other];
}

// A field of type="number" would drop the comma from "12,5" without a word, so it takes text.
function numberBox(field) {
  const { column, id } = field;
  const hint = h("p", { id: `${id}-hint`, class: "quiet" }, column.hint);
  // A phone's decimal keypad has no minus sign.
  const isNeverNegative = (column.min ?? column.range?.[0] ?? -1) >= 0;
  return [textBox(field, { inputmode: isNeverNegative && "decimal", "aria-describedby": hint.id }), hint];
}

const dateBox = (field) => textBox({ ...field, value: field.value?.slice(0, 10) }, { type: "date", max: "9999-12-31" });

function textBox({ column, id, put, value }, attributes = {}) {
  const oninput = () => put(input.value.trim());
  const input = h("input", { id, type: "text", "aria-label": column.label, value, oninput, ...attributes });
  return input;
}
