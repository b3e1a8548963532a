// Following a protocol. It gives the same answers as the exported model does in Python.

const CUT_TOLERANCE = 1e-9; // On paper 0.7 + 0.1 is 0.8, and in floats it is less.
const BEYOND_LIMIT = 0.001; // "<5" stands for a value this share below 5.
const NUMBER = /^(?<limit>[<>≤≥])?=? ?(?<digits>[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?) ?(?<unit>.*)$/;
const DATE = /^(?<day>\d{4}-\d\d-\d\d)([t ](?<clock>\d\d:\d\d(:\d\d(\.\d+)?)?) ?(z|utc|(?<hours>[-+]\d\d):?(?<minutes>\d\d)?)?)?$/;
const CLOCK = /^((?<days>-?\d+) days?,? ?)?((?<sign>[-+]?)(?<hours>\d+):(?<minutes>[0-5]\d)(:(?<seconds>[0-5]\d(\.\d+)?))?)?$/;
const TYPOGRAPHIC = { "‘": "'", "’": "'", "“": '"', "”": '"', "–": "-", "—": "-", "−": "-", "\ufeff": "", "\u200b": "" };
const EXPECTED = { number: "a number", date: "a date as YYYY-MM-DD", time: "a time as HH:MM", duration: "a duration as H:MM:SS" };
const NO_EVIDENCE = null; // An answer such as "Prefer not to say". An empty cell is undefined.

const columns = new Map(protocol.columns.map((column) => [column.name, column]));
const items = new Map(protocol.items.map((item) => [item.item, item]));

// What to get next for one case, and the prediction so far.
//
// known        the answers so far, as an object by column. Columns that the protocol never reads are ignored.
// unavailable  the names of the items, or fees, that cannot be had
// bought       optional: the items that were had, in case one of them came back empty
// confirmed    optional: the columns whose far values a person has checked
//
// An answer that cannot be read throws an Error, whose `column` names the column.
export function advise(known = {}, unavailable = [], bought = [], confirmed = []) {
  const warnings = [];
  const given = new Map();
  for (const [name, written] of known instanceof Map ? known : Object.entries(known ?? {})) {
    const value = columns.has(name) ? readAnswer(name, written, warnings) : undefined;
    if (value !== undefined) given.set(name, value);
  }
  const values = usable(given);
  const [closed, had, checked] = [unavailable, bought, confirmed].map(namesIn);
  const isDone = (item) => had.has(item.item) || item.done_if.some((column) => values.has(column));
  const isWanted = (item) => !isDone(item) && ![item.item, ...item.fees].some((name) => closed.has(name));
  const far = [...values.keys()].filter((name) => isFar(name, values.get(name)) && !checked.has(name));
  warnings.push(...far.map((name) => `“${name}” is far outside what training saw. Check the value and its unit.`));
  return { ...conclusion(values, dueItems(values, isWanted, isDone), far), warnings };
}

// The other exports are for the offline page. `values` is a Map by column of what `readAnswer` gives.

// The advice for a case that is `due` these items, and whose columns `far` are not confirmed.
export function conclusion(values, due, far) {
  const [first] = due;
  const { zone, prediction_set, interval, ...prediction } = byTarget(answersTo(values));
  const promises = Object.entries({ zone, prediction_set, interval }).filter(([, field]) => field && far.length === 0);
  return {
    item: first?.item ?? null,
    items: due.map((item) => item.item),
    columns: first?.columns ?? [],
    question: first ? questionOf(first) : null,
    stop: first ? null : far.length > 0 ? "check" : "no_gain",
    ...prediction,
    ...Object.fromEntries(promises),
    model_id: protocol.model_id,
  };
}

export function isFar(name, value) {
  const column = columns.get(name);
  return value !== NO_EVIDENCE && !!column.plausible && !isWithin(value, column.plausible.map((end) => encoded(column, end)));
}

// `given` without the values that only items whose condition fails could have revealed.
export function usable(given) {
  const values = new Map(given);
  const isRuledOut = (name) => protocol.items.every((item) => !item.columns.includes(name) || isRefuted(item, given, values));
  const withheld = () => [...values.keys()].find((name) => columns.get(name).conditional && isRuledOut(name));
  for (let name = withheld(); name !== undefined; name = withheld()) values.delete(name);
  return values;
}

// Whether one of the item's conditions fails on a column that has been `answered`.
export const isRefuted = (item, answered, values) => item.only_if.some((test) => answered.has(test.column) && !holds(test, values));

const namesIn = (given) => new Set(typeof given === "string" ? [given] : given);

function questionOf(item) {
  return item.question || (item.columns.length === 1 && columns.get(item.columns[0]).question) || item.item;
}

// The walk through the tree

function nextStep(step, values) {
  if (!step.test) return null;
  const value = values.get(step.test.column);
  if (value == null) return step[step.if_unknown];
  return holds(step.test, values) ? step.yes : step.no;
}

export function holds(test, values) {
  const value = values.get(test.column);
  if (value == null) return false;
  const column = columns.get(test.column);
  if (test.values) return test.values.some((each) => encoded(column, each) === value) === (test.operator === "in");
  const limit = encoded(column, test.value);
  return { "<": value < limit, "<=": value <= limit, ">": value > limit, ">=": value >= limit }[test.operator];
}

// The items still to get at the first step that has any. `isSettled` says whether a prerequisite is out of the
// way. A case that `waits` for a result does not guess its way past a test.
export function dueItems(values, isWanted, isSettled, waits = false) {
  for (let step = protocol.start; step; step = nextStep(step, values)) {
    const due = [];
    for (const item of step.items.map((name) => items.get(name))) {
      const isReady = item.requires.map((name) => items.get(name)).every((other) => isSettled(other) || due.includes(other));
      if (isWanted(item) && isReady && item.only_if.every((test) => holds(test, values))) due.push(item);
    }
    if (due.length > 0) return due.slice(0, protocol.per_round ?? due.length);
    if (waits && step.test && values.get(step.test.column) == null) break;
  }
  return [];
}

// For each target, the answer of the case's ending, or of the first step beyond which it has no evidence.
function answersTo(values) {
  let step = protocol.start;
  while (step.test && hasEvidence(step, values)) step = nextStep(step, values);
  return hasEvidence(step, values) ? step.scores.map((score, target) => scored(score, target, values)) : step.answers;
}

function hasEvidence(step, values) {
  const isKnown = ({ column }) => values.get(column) != null;
  if (step.test) return isKnown(step.test) || hasEvidence(step[step.if_unknown], values);
  return (step.scores ?? []).some((score) => score.terms.some(isKnown));
}

function scored(score, target, values) {
  const total = score.terms.reduce((sum, term) => sum + pointsOf(term, values), 0);
  if (score.bands) {
    const reached = score.bands.filter((band) => band.from === null || total >= band.from - CUT_TOLERANCE);
    const { from, ...answer } = reached[reached.length - 1];
    return answer;
  }
  const prediction = Math.min(Math.max(score.constant + total, score.low), score.high);
  const unknown = score.terms.filter((term) => values.get(term.column) == null);
  const std = Math.sqrt(unknown.reduce((sum, term) => sum + term.variance, score.std ** 2));
  if (score.reach === undefined) return { prediction, std };
  const [floor, ceiling] = protocol.targets[target].possible ?? [];
  const lower = Math.max(prediction - score.reach * std, floor ?? -Infinity);
  return { prediction, std, interval: [lower, Math.min(prediction + score.reach * std, ceiling ?? Infinity)] };
}

function pointsOf(term, values) {
  const value = values.get(term.column);
  if (value == null) return term.if_unknown;
  if (term.test) return holds(term.test, values) ? term.points : 0;
  if (term.by_answer) return term.by_answer[columns.get(term.column).categories.indexOf(value)];
  return term.per_unit * value;
}

// With several targets, each field is an object by target. Classes are keyed as Python writes them.
function byTarget(answers) {
  const nameOf = (label) => (typeof label === "boolean" ? (label ? "True" : "False") : label);
  const fields = answers.map((answer, target) => {
    const pairs = protocol.targets[target].classes?.map((label, number) => [nameOf(label), answer.proba[number]]);
    return pairs ? { ...answer, proba: Object.fromEntries(pairs) } : answer;
  });
  if (fields.length === 1) return fields[0];
  const gathered = (name) => Object.fromEntries(protocol.targets.map((target, at) => [target.name, fields[at][name]]));
  return Object.fromEntries(Object.keys(fields[0]).map((name) => [name, gathered(name)]));
}

// Reading answers

// A number, a category, NO_EVIDENCE, or undefined for an empty cell.
export function readAnswer(name, given, warnings = []) {
  const column = columns.get(name);
  if (given == null || Number.isNaN(given)) return undefined;
  const written = (given instanceof Date ? given.toISOString() : String(given)).trim();
  const key = keyOf(written);
  const category = column.categories && categoryOf(column, written, key);
  if (category !== undefined) return category;
  if (column.empty.some((word) => keyOf(word) === key)) return undefined;
  if (column.declined.some((word) => keyOf(word) === key)) return NO_EVIDENCE;
  if (column.other != null) return column.other;
  if (column.categories) {
    warnings.push(`“${written}” is not a category of “${column.name}” that training saw, so it is no evidence.`);
    return NO_EVIDENCE;
  }
  const value = parse(column, written);
  if (!Number.isFinite(value)) {
    const hint = column.unit && /\d\s*[^\d\s.,]/.test(written) ? ` Convert it to ${column.unit}.` : "";
    throw refusal(column, `takes ${EXPECTED[column.type]}, but got “${written}”.${hint}`);
  }
  if (column.missing?.some((ends) => isWithin(value, ends))) return undefined;
  if (column.range && !isWithin(value, column.range)) {
    throw refusal(column, `cannot be ${written}. Check the value and its unit.`);
  }
  return value;
}

// Text without its letter case, extra spaces and typographic variants.
function folded(text) {
  const plain = Array.from(text.normalize("NFKC"), (character) => TYPOGRAPHIC[character] ?? character).join("");
  return plain.toUpperCase().toLowerCase().replaceAll("ς", "σ").replace(/\s+/g, " ").trim();
}

// One key for all spellings of an answer: "Sí" and " SÍ"; 3 and "3.00". The code "007" is not 7.
function keyOf(written) {
  const text = folded(written);
  return /^[-+]?\d+\.\d*$/.test(text) ? String(Number(text)) : text.replace(/(?<=.)\.$/, "");
}

function categoryOf({ categories, spellings }, written, key) {
  const exact = categories.find((category) => String(category) === written);
  return exact ?? categories[Object.entries(spellings).find(([spelling]) => keyOf(spelling) === key)?.[1]];
}

// A value of the protocol in the form that `read` gives an answer.
const encoded = (column, given) => (typeof given === "string" && !column.categories ? parse(column, given) : given);

// A number, or for a date or a time its milliseconds or seconds. NaN if `written` is no such thing.
function parse(column, written) {
  const text = folded(written);
  if (column.type === "number") return parseNumber(text, column.unit);
  if (column.type === "date") {
    const { day, clock = "00:00", hours = "+00", minutes = "00" } = DATE.exec(text)?.groups ?? {};
    return day ? Date.parse(`${day}T${clock}${hours}:${minutes}`) : NaN;
  }
  const parts = CLOCK.exec(text)?.groups;
  const { days = 0, sign = "", hours = 0, minutes = 0, seconds = 0 } = parts ?? {};
  return parts ? 86400 * days + Number(`${sign}1`) * (3600 * hours + 60 * minutes + Number(seconds)) : NaN;
}

function parseNumber(text, columnUnit) {
  if (text === "true" || text === "false") return Number(text === "true");
  const { limit, digits, unit } = NUMBER.exec(text)?.groups ?? {};
  if (!digits || (unit && unitKey(unit) !== unitKey(columnUnit))) return NaN;
  const number = Number(digits);
  const step = BEYOND_LIMIT * (Math.abs(number) || 1);
  if (!limit) return number;
  return "<≤".includes(limit) ? number - step : number + step;
}

const unitKey = (unit) => folded(unit).replace(/[ °]/g, "").replaceAll("μ", "u");

const isWithin = (value, [low, high]) => value >= (low ?? -Infinity) && value <= (high ?? Infinity);

const refusal = ({ name }, message) => Object.assign(new Error(`“${name}” ${message}`), { column: name });
