// Typed answers are checked before they are sent: a slip is refused, and an unusual value is asked about.

import { button } from "./dom.js";
import { complain } from "./forms.js";
import { readNumber } from "./numbers.js";
import { DECLINED, amount } from "./words.js";

// Call `send` with the answers as [column, value] pairs, once each is right or has been confirmed.
// `typed` holds the same pairs as the controls gave them, and `columns` is a Map by name.
export function whenChecked(columns, typed, send, confirmed = []) {
  const answers = [];
  for (const [name, given] of typed) {
    const column = columns.get(name);
    const { value, error, unusual } = checked(column, given);
    const about = typed.length > 1 ? `${column.label.replace(/[?:.]$/, "")}: ` : "";
    if (error) return complain(about + error, { column: name });
    if (unusual && !confirmed.includes(name)) {
      const confirm = () => whenChecked(columns, typed, send, [...confirmed, name]);
      const buttons = button(`Yes, use ${value}`, confirm);
      return complain(`${about}${unusual} Is it right?`, { column: name, buttons });
    }
    answers.push([name, value]);
  }
  return send(answers);
}

// One answer as {value}, with a sentence in `unusual` if it needs confirming, or as {error}.
export function checked(column, given) {
  if (column.type !== "number") return { value: given };
  const waysToDecline = [DECLINED, ...(column.declined ?? [])];
  const declined = waysToDecline.find((words) => words.toLowerCase() === String(given).toLowerCase());
  if (declined) return { value: declined };

  const { value, limit, unit, error } = readNumber(String(given));
  if (error) return { error: `${error} ${rangeHint(column)}` };
  if (unit && !isUnitOf(column, unit)) {
    const wanted = column.unit ? `in ${column.unit}` : "alone";
    return { error: `Type the number ${wanted}, without “${unit}”. ${rangeHint(column)}` };
  }
  const [lowest, highest] = column.range ?? [];
  if (value < (lowest ?? -Infinity) || value > (highest ?? Infinity)) {
    return { error: `${value} is not possible. The answer must be ${possibleRange(column)}.` };
  }
  return { value: limit ? `${limit}${value}` : value, unusual: whyUnusual(column, value) };
}

function whyUnusual(column, value) {
  if (value < column.min || value > column.max) return `${value} is outside the usual range, ${usualRange(column)}.`;
  if (column.values && column.integer && !Number.isInteger(value)) {
    return `The usual answers are whole numbers, ${usualRange(column)}, and ${value} is not.`;
  }
  return null;
}

// The unit is the column's own, or is named in its question: "Pressure (mm Hg)", "Age in years".
function isUnitOf(column, unit) {
  const foundInLabel = (pattern) => Array.from(column.label.matchAll(pattern), (match) => match[1]);
  const inBrackets = foundInLabel(/\(([^()]*)\)/g);
  const afterIn = foundInLabel(/\bin ([^\s?.,]+)/g);
  const plain = (text) => text.normalize("NFKC").replace(/\s/g, "").toLowerCase();
  return [column.unit ?? "", ...inBrackets, ...afterIn].map(plain).includes(plain(unit));
}

const withUnit = (text, column) => (column.unit ? `${text} ${column.unit}` : text);

function usualRange(column) {
  const ends = [column.min, column.max].map((end) => (column.integer ? end : amount(end)));
  return withUnit(ends.join(" to "), column);
}

function possibleRange(column) {
  const [lowest, highest] = column.range;
  if (lowest === null) return withUnit(`at most ${highest}`, column);
  if (highest === null) return withUnit(`at least ${lowest}`, column);
  return withUnit(`from ${lowest} to ${highest}`, column);
}

export const rangeHint = (column) => `The usual range is ${usualRange(column)}.`;
