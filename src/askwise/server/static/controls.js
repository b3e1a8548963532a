// The control that suits each type of column. Each keeps its answer in `draft`, a Map by column.

import { fill, h } from "./dom.js";
import { amount, spelt } from "./words.js";

const MOST_BUTTONS = 10;
const PLAIN_NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?$/i;
let made = 0;

// `compact` is for one of several columns in a form, any of which may be left empty.
export function control(column, label, draft, compact) {
  const id = `control-${made++}`;
  const put = (value) => (value === "" ? draft.delete(column.name) : draft.set(column.name, value));
  const parts = { column, id, label, put, value: draft.get(column.name) };
  const caption = compact && h("label", { for: id }, label);
  return h("div", { class: "field", "data-column": column.name }, caption, body(parts, compact));
}

function body(parts, compact) {
  const { column } = parts;
  if (column.categories) {
    const choices = column.type === "boolean" ? [true, false] : column.categories;
    return compact || choices.length > MOST_BUTTONS ? menu(parts, choices) : buttons(parts, choices, "choices");
  }
  if (column.type !== "number") return typed(parts, { type: column.type === "date" ? "date" : "text" });
  return !compact && isScale(column) ? scale(parts) : number(parts);
}

const isScale = ({ integer, values, min, max }) => integer && values?.length > 1 && max - min <= MOST_BUTTONS;

function buttons({ id, label, put, value }, choices, kind) {
  // A digit picks the choice in that place, or among numbers the choice that it spells.
  const texts = choices.map(String);
  const numeric = texts.some((text) => PLAIN_NUMBER.test(text));
  const keys = numeric ? (texts.every((text) => text.length === 1) ? texts : []) : [..."123456789"];
  const option = (choice, place) => {
    const key = keys[place];
    const checked = choice === value;
    const radio = h("input", { type: "radio", name: id, value: String(choice), checked, "data-key": key });
    radio.addEventListener("input", () => put(choice));
    const hint = !numeric && h("kbd", { "aria-hidden": "true" }, key);
    return h("label", {}, radio, h("span", {}, spelt(choice)), hint);
  };
  const onkeydown = (event) => {
    const plain = !(event.ctrlKey || event.metaKey || event.altKey);
    const radio = [...group.querySelectorAll("input")].find((input) => input.dataset.key === event.key);
    if (!plain || !radio) return;
    radio.focus();
    radio.click();
  };
  const group = h("div", { class: kind, role: "radiogroup", "aria-label": label, onkeydown }, choices.map(option));
  return group;
}

function menu({ id, label, put, value }, choices) {
  const options = choices.map((choice) => h("option", { selected: choice === value }, spelt(choice)));
  const oninput = () => put(choices[select.selectedIndex - 1] ?? "");
  const select = h("select", { id, "aria-label": label, oninput }, h("option", { value: "" }, "Choose…"), options);
  return select;
}

// Whole numbers that are few, such as a Likert item or a count. A new case may still lie outside them.
function scale(parts) {
  const { column, put, value } = parts;
  const steps = Array.from({ length: column.max - column.min + 1 }, (_, step) => column.min + step);
  const picked = (step) => {
    other.value = "";
    put(step);
  };
  const written = (text) => {
    for (const radio of group.querySelectorAll("input")) radio.checked = false;
    put(parsed(text));
  };
  const group = buttons({ ...parts, put: picked }, steps, "scale");
  const rest = { ...parts, label: "Another value", put: written, value: steps.includes(value) ? "" : value };
  const other = typed(rest, { type: "text", placeholder: "Another value", class: "other" });
  return [group, other];
}

// Not type="number": a browser drops the comma from "1,5" unseen, where the server reads it or asks.
function number(parts) {
  const { column, id, put, value } = parts;
  const hint = h("p", { id: `${id}-hint`, class: "quiet" });
  const advise = (answer) => {
    const outside = typeof answer === "number" && (answer < column.min || answer > column.max);
    const range = [column.min, column.max].map((end) => (column.integer ? end : amount(end))).join(" to ");
    hint.classList.toggle("warning", outside);
    fill(hint, outside ? `Outside the range of past cases, ${range}.` : `Past cases ran from ${range}.`);
  };
  const written = (text) => {
    advise(parsed(text));
    put(parsed(text));
  };
  advise(value);
  // A phone's decimal keypad has no minus sign.
  const attributes = { type: "text", inputmode: column.min >= 0 && "decimal", "aria-describedby": hint.id };
  return [typed({ ...parts, put: written }, attributes), hint];
}

// The server would read a word such as "n/a" as an empty answer, and bill it.
export function wordForNumber(columns, answers) {
  const found = answers.find(([name, value]) => columns.get(name).type === "number" && !/\d/.test(value));
  return found && [`“${found[1]}” is not a number.`, found[0]];
}

const parsed = (text) => (PLAIN_NUMBER.test(text) ? Number(text) : text);

function typed({ id, label, put, value }, attributes) {
  const start = attributes.type === "date" ? value?.slice(0, 10) : value;
  const input = h("input", { id, "aria-label": label, value: start, ...attributes });
  input.addEventListener("input", () => put(input.value.trim()));
  return input;
}
