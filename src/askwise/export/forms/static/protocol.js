// Following a protocol. It gives the same answers as the exported model does in Python.

const CUT_TOLERANCE = 1e-9; // On paper 0.7 + 0.1 is 0.8, and in floats it is less.
const BEYOND_LIMIT = 0.001; // "<5" stands for a value this share below 5.
const NUMBER = /^(?<limit>[<>≤≥])?=? ?(?<digits>[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?) ?(?<unit>.*)$/;
const DATE = /^(?<day>\d{4}-\d\d-\d\d)([t ](?<clock>\d\d:\d\d(:\d\d(\.\d+)?)?)(?<zone>z|[-+]\d\d:\d\d)?)?$/;
const CLOCK = /^(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?$/;
const EXPECTED = { number: "a number", date: "a date as YYYY-MM-DD", time: "a time as HH:MM", duration: "a duration as H:MM:SS" };
const NO_EVIDENCE = null; // An answer such as "Prefer not to say". An empty cell is undefined.

const columns = new Map(protocol.columns.map((column) => [column.name, column]));
const items = new Map(protocol.items.map((item) => [item.item, item]));

// What to get next for one case, and the prediction so far.
//
// known        the answers so far, as an object by column. Columns that the protocol never reads are ignored.
// unavailable  the names of the items, or fees, that cannot be had
// bought       optional: the items that were had, in case one of them came back empty
//
// An answer that cannot be read throws an Error, whose `column` names the column.
export function advise(known = {}, unavailable = [], bought = []) {
  const warnings = [];
  const values = readCase(known ?? {}, warnings);
  const due = dueItems(values, namesIn(unavailable), namesIn(bought));
  const [first] = due;
  return {
    item: first?.item ?? null,
    items: due.map((item) => item.item),
    columns: first?.columns ?? [],
    question: first ? questionOf(first) : null,
    stop: first ? null : "no_gain",
    ...byTarget(answersTo(values)),
    warnings,
    model_id: protocol.model_id,
  };
}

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

function holds(test, values) {
  const value = values.get(test.column);
  if (value == null) return false;
  const column = columns.get(test.column);
  const encoded = (given) => (typeof given === "string" && !column.categories ? parse(column, given.toLowerCase()) : given);
  if (test.values) return test.values.map(encoded).includes(value) === (test.operator === "in");
  const limit = encoded(test.value);
  return { "<": value < limit, "<=": value <= limit, ">": value > limit, ">=": value >= limit }[test.operator];
}

// The items still to get at the first step that has any.
function dueItems(values, unavailable, bought) {
  const isDone = (item) => bought.has(item.item) || item.done_if.some((column) => values.has(column));
  const isClosed = (item) => [item.item, ...item.fees].some((name) => unavailable.has(name));
  for (let step = protocol.start; step; step = nextStep(step, values)) {
    const due = [];
    for (const item of step.items.map((name) => items.get(name))) {
      const required = item.requires.map((name) => items.get(name));
      const isReady = required.every((other) => isDone(other) || due.includes(other));
      const isAllowed = item.only_if.every((test) => holds(test, values));
      if (!isDone(item) && !isClosed(item) && isReady && isAllowed) due.push(item);
    }
    if (due.length > 0) return due.slice(0, protocol.per_round ?? due.length);
  }
  return [];
}

// For each target, the answer of the case's ending, or of the first step beyond which it has no evidence.
function answersTo(values) {
  let step = protocol.start;
  while (step.test && hasEvidence(step, values)) step = nextStep(step, values);
  return hasEvidence(step, values) ? step.scores.map((score) => scored(score, values)) : step.answers;
}

function hasEvidence(step, values) {
  const isKnown = ({ column }) => values.get(column) != null;
  if (step.test) return isKnown(step.test) || hasEvidence(step[step.if_unknown], values);
  return (step.scores ?? []).some((score) => score.terms.some(isKnown));
}

function scored(score, values) {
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
  return { prediction, std, interval: [prediction - score.reach * std, prediction + score.reach * std] };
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
  const keyOf = (label) => (typeof label === "boolean" ? (label ? "True" : "False") : label);
  const fields = answers.map((answer, target) => {
    const pairs = protocol.targets[target].classes?.map((label, number) => [keyOf(label), answer.proba[number]]);
    return pairs ? { ...answer, proba: Object.fromEntries(pairs) } : answer;
  });
  if (fields.length === 1) return fields[0];
  const gathered = (name) => Object.fromEntries(protocol.targets.map((target, at) => [target.name, fields[at][name]]));
  return Object.fromEntries(Object.keys(fields[0]).map((name) => [name, gathered(name)]));
}

// Reading answers

// A Map from each column that has an answer to its number, its category, or NO_EVIDENCE.
function readCase(known, warnings) {
  const values = new Map();
  for (const [name, given] of known instanceof Map ? known : Object.entries(known)) {
    const value = columns.has(name) ? read(columns.get(name), given, warnings) : undefined;
    if (value !== undefined) values.set(name, value);
  }
  return values;
}

function read(column, given, warnings) {
  if (given == null || Number.isNaN(given)) return undefined;
  const written = (given instanceof Date ? given.toISOString() : String(given)).trim();
  const text = written.toLowerCase();
  const category = column.categories && categoryOf(column, written);
  if (category !== undefined) return category;
  if (column.empty.includes(text)) return undefined;
  if (column.declined.includes(text)) return NO_EVIDENCE;
  if (column.categories) {
    warnings.push(`“${written}” is not a category of “${column.name}” that training saw, so it is no evidence.`);
    return NO_EVIDENCE;
  }
  const value = parse(column, text);
  if (!Number.isFinite(value)) throw refusal(column, `takes ${EXPECTED[column.type]}, but got “${written}”.`);
  if (column.missing?.some((ends) => isWithin(value, ends))) return undefined;
  if (column.range && !isWithin(value, column.range)) {
    throw refusal(column, `cannot be ${written}. Check the value and its unit.`);
  }
  return value;
}

function categoryOf({ categories, spellings }, written) {
  const text = written.toLowerCase();
  const exact = categories.find((category) => String(category) === written);
  return exact ?? (Object.prototype.hasOwnProperty.call(spellings, text) ? categories[spellings[text]] : undefined);
}

// A number, or for a date or a time its milliseconds or seconds. NaN if `text` is no such thing.
function parse(column, text) {
  if (column.type === "number") return parseNumber(text, column.unit);
  if (column.type === "date") {
    const { day, clock = "00:00", zone = "z" } = DATE.exec(text)?.groups ?? {};
    return day ? Date.parse(`${day}T${clock}${zone.toUpperCase()}`) : NaN;
  }
  const [, hours, minutes, seconds = 0] = CLOCK.exec(text) ?? [];
  return 3600 * hours + 60 * minutes + Number(seconds);
}

function parseNumber(text, columnUnit) {
  if (text === "true" || text === "false") return Number(text === "true");
  const { limit, digits, unit } = NUMBER.exec(text)?.groups ?? {};
  if (!digits || (unit && unit !== columnUnit.toLowerCase())) return NaN;
  const number = Number(digits);
  const step = BEYOND_LIMIT * (Math.abs(number) || 1);
  if (!limit) return number;
  return "<≤".includes(limit) ? number - step : number + step;
}

const isWithin = (value, [low, high]) => value >= (low ?? -Infinity) && value <= (high ?? Infinity);

const refusal = ({ name }, message) => Object.assign(new Error(`“${name}” ${message}`), { column: name });
