// What the service would answer the interview page, for a protocol. It follows askwise/_live/advising.py and
// page_view.py, and leaves out the ranking, the explanations and the conversion of units.

import { Account, columnsOf, costOf, fees, items, sourcesOf } from "./account.js";
import description from "./description.js";
import { conclusion, dueItems, holds, isFar, isRefuted, protocol, readAnswer } from "./protocol.js";
import { Refusal } from "./refusal.js";

const { policy } = description;
const described = new Map(description.columns.map((column) => [column.name, column]));
const entries = new Map([...description.items, ...description.fees].map((entry) => [entry.item, entry]));
const inRounds = policy.rounds != null || policy.per_round != null;
const namesOf = (list) => list.map((item) => item.item);
const spentOf = (account) => costOf(account.bought);
const rounded = (cost) => Number(cost.toFixed(10));

export const backend = { describe: async () => description, read, advise, fixedPolicy: true };

async function advise({ case_id, events, page }) {
  const account = new Account(events);
  const advice = adviceFor(account);
  return { case_id, policy: {}, events, advice, page: viewOf(account, advice, page.items) };
}

// What is on offer

// The items that could still be had, and those of them that could be had now.
function situationOf(account, inRound = []) {
  const { billed, usable, unavailable } = account;
  const had = protocol.items.filter((item) => billed.includes(item) || item.columns.every((column) => account.free.has(column)));
  const tried = account.ordered.filter((name) => unavailable.includes(name)).map((name) => items.get(name));
  const isStep = (item) => description.ordered && (item.cost > 0 || item.fees.length > 0);
  const lastStep = protocol.items.findLastIndex((item) => isStep(item) && [...had, ...tried].includes(item));
  const expected = new Set([...usable.keys(), ...columnsOf([...inRound, ...account.pending])]);
  const isOpen = (item, at) => !had.includes(item) && !unavailable.includes(item.item) && !(isStep(item) && at <= lastStep);
  let possible = protocol.items.filter((item, at) => isOpen(item, at) && !isRefuted(item, usable, usable));
  const isReachable = (item) =>
    item.requires.every((name) => [...possible, ...had].includes(items.get(name))) &&
    item.only_if.every(({ column }) => expected.has(column) || columnsOf(possible).has(column));
  while (!possible.every(isReachable)) possible = possible.filter(isReachable);

  // A required item stays even if a panel has already revealed its columns. A Set's loop sees what is added.
  const remaining = new Set(possible.filter((item) => item.columns.some((column) => !expected.has(column))));
  for (const item of remaining) {
    for (const name of item.requires) if (possible.includes(items.get(name))) remaining.add(items.get(name));
  }
  const isOffered = (item) =>
    item.requires.every((name) => had.includes(items.get(name))) && item.only_if.every(({ column }) => usable.has(column));
  return { had, remaining: [...remaining], offer: [...remaining].filter(isOffered) };
}

function nextItems(account) {
  const { usable } = account;
  const { remaining, offer } = situationOf(account);
  const needsRound = (item) => item.uses_round && costOf([item.item, ...account.feesWith([item])]) > 0;
  const isCompulsory = (item) => offer.includes(item) && entries.get(item.item).always;
  const isInTime = (item) => account.rounds < (policy.rounds ?? Infinity) || !needsRound(item) || isCompulsory(item);
  const isLeft = (item) => remaining.includes(item) && isInTime(item);
  const isWanted = (item) => isLeft(item) && !item.done_if.some((column) => usable.get(column) != null);
  const due = dueItems(usable, isWanted, (item) => !isLeft(item), account.pending.length > 0);
  const first = due.find((item) => offer.includes(item));
  return first ? [first, ...due.filter((item) => item !== first)] : [];
}

// The advice

function adviceFor(account) {
  const { usable, pending } = account;
  const due = nextItems(account);
  const far = farColumns(account).filter((column) => !account.confirmed.has(column));
  const advice = conclusion(usable, due, far);
  if (advice.stop === "no_gain" && pending.length > 0) advice.stop = "pending";
  return {
    ...advice,
    bought: account.bought,
    spent: rounded(spentOf(account)),
    fees: account.feesWith(due),
    guarantee: protocol.guarantee && advice.stop !== "check" ? guaranteeFor(account, advice, far) : undefined,
    warnings: far.map((column) => farWarning(described.get(column), answerTo(account, column))),
    pending: namesOf(pending),
    withheld: account.withheld.map((item) => ({ item: item.item, reason: whyWithheld(item) })),
  };
}

function farColumns({ usable }) {
  return protocol.columns.map(({ name }) => name).filter((name) => usable.has(name) && isFar(name, usable.get(name)));
}

function whyWithheld(item) {
  const conditions = [item.item, ...item.fees].map((name) => entries.get(name).only_if).filter(Boolean);
  return `It applies only if ${conditions.join(" and ")}, which does not hold for this case.`;
}

function farWarning(column, given) {
  const isNumber = column.type === "number";
  const value = isNumber ? figure(readAnswer(column.name, given)) : given;
  const advice = isNumber ? "Check the value and its unit." : "Check it.";
  return `${listing([column.name])} is ${value}, far outside the ${usualRange(column)} seen in training. ${advice}`;
}

function guaranteeFor(account, advice, far) {
  const because = (reason) => `The guarantee no longer applies to this case, because ${reason}.`;
  const { pending, unavailable, billed, values } = account;
  const expected = description.guarantee.gaps === "stay" ? unavailable : (policy.unavailable ?? []);
  const fruitless = protocol.items.filter((item) => billed.includes(item) && !item.columns.some((column) => values.has(column)));
  const lacking = [...unavailable.filter((name) => !expected.includes(name)), ...namesOf(fruitless)];
  if (pending.length > 0) return because(`the result of ${listing(namesOf(pending))} has not come yet`);
  if (lacking.length > 0) return because(`${listing(lacking)} could not be had`);
  if (far.length > 0) return because(`its value for ${listing(far)} is far outside what training saw`);
  if (advice.stop && !isOnPath(account)) return because("its items are not those that the calibrated policy buys");
  return protocol.guarantee;
}

// Whether the protocol, left to itself, would have come by the same answers.
function isOnPath(account) {
  const { had } = situationOf(account);
  let twin = new Account([]);
  for (let due = nextItems(twin); due.length > 0; due = nextItems(twin)) {
    const unavailable = namesOf(due).filter((name) => account.unavailable.includes(name));
    if (!due.every((item) => had.includes(item) || unavailable.includes(item.item))) return false;
    const answered = [...columnsOf(due)].filter((column) => account.values.has(column));
    twin = twin.after({ order: namesOf(due) }, { unavailable }, { answer: answersTo(account, answered) });
  }
  return protocol.columns.every(({ name }) => twin.usable.has(name) === account.usable.has(name));
}

// The page's view

function viewOf(account, advice, chosen) {
  const { usable, pending } = account;
  const far = farColumns(account);
  const isMissing = (item) =>
    entries.get(item.item).always &&
    item.only_if.every((test) => holds(test, usable)) &&
    item.columns.every((column) => usable.get(column) == null) &&
    !pending.includes(item);
  return {
    policy,
    record: recordOf(account),
    known: answersTo(account, [...account.free.keys()]),
    last_order: account.orders.findLast((order) => order.names.length > 0)?.names ?? [],
    missing: namesOf(protocol.items.filter(isMissing)),
    far: far.filter((column) => !account.confirmed.has(column)),
    confirmed: answersTo(account, far.filter((column) => account.confirmed.has(column))),
    next: formOf(account, advice, chosen),
    others: [],
  };
}

// A refusal, a limit such as "<5", a date and a time stay as they were written.
function answerTo({ values, written }, column) {
  const { type, categories } = described.get(column);
  const isPlain = values.get(column) !== null && (categories || (type === "number" && !/^\s*[<>≤≥]/.test(written.get(column))));
  return (isPlain ? values : written).get(column);
}

const answersTo = (account, columns) => Object.fromEntries(columns.map((column) => [column, answerTo(account, column)]));

// A line for each item and each payment of a fee, in order. An answer stands under its first item.
function recordOf(account) {
  const { values, unavailable, pending, withheld } = account;
  const listed = new Set(account.free.keys());
  const line = (name, round) => {
    if (fees.has(name)) return { item: name, state: "fee", round, cost: costOf([name]), answers: {} };
    const item = items.get(name);
    const answered = item.columns.filter((column) => values.has(column));
    const shown = pending.includes(item) ? [] : answered.filter((column) => !listed.has(column));
    for (const column of shown) listed.add(column);
    const settled = answered.length > 0 ? "answered" : "no_result";
    const state = withheld.includes(item) ? "withheld" : pending.includes(item) ? "pending" : settled;
    return { item: name, state, round, cost: item.cost, answers: answersTo(account, shown) };
  };
  const unavailableLine = (name, round) => {
    const cost = rounded(spentOf(account.after({ no_result: [name] })) - spentOf(account));
    return { item: name, state: "unavailable", round, cost, answers: {}, fits: true };
  };
  const lines = account.bill.flatMap((charges, number) => {
    const round = inRounds ? charges.round : null;
    const lost = account.orders[number].names.filter((name) => unavailable.includes(name));
    return [...charges.names.map((name) => line(name, round)), ...lost.map((name) => unavailableLine(name, round))];
  });
  return [...lines, ...unavailable.filter((name) => !account.ordered.includes(name)).map((name) => unavailableLine(name, null))];
}

// The items that are advised, or else those of `chosen` that are on offer, with their joint price.
function formOf(account, advice, chosen) {
  const isAdvised = !chosen || JSON.stringify(chosen) === JSON.stringify(advice.items);
  const onForm = [];
  for (const item of (chosen ?? advice.items).map((name) => items.get(name))) {
    if (isAdvised || situationOf(account.after({ order: namesOf(onForm) }), onForm).offer.includes(item)) onForm.push(item);
  }
  const { usable } = account;
  const toAsk = (item, at) => item.columns.filter((column) => !usable.has(column) && !columnsOf(onForm.slice(0, at)).has(column));
  const ordered = account.after({ order: namesOf(onForm) });
  return {
    items: onForm.map((item, at) => ({ item: item.item, columns: toAsk(item, at) })),
    fees: account.feesWith(onForm),
    cost: rounded(spentOf(ordered) - spentOf(account)),
    round: inRounds && ordered.rounds > account.rounds ? ordered.rounds : null,
    fits: true,
  };
}

// Typed answers

async function read(answers) {
  const typed = Object.entries(answers).map(([name, given]) => [name, ...readTyped(described.get(name), given)]);
  const doubts = typed.filter(([, , doubt]) => doubt).map(([name, , doubt]) => [name, doubt]);
  return { values: Object.fromEntries(typed), notes: {}, doubts: Object.fromEntries(doubts) };
}

// The answer as a case takes it, and why a person should check it.
function readTyped(column, given) {
  const text = column.type === "number" ? plainNumber(column, String(given)) : given;
  let value;
  try {
    value = readAnswer(column.name, text);
  } catch (error) {
    throw new Refusal(error.message, 422, ["answers", column.name]);
  }
  if (value == null) return [value === undefined ? null : given];
  const answer = column.type === "number" && !/^\s*[<>≤≥]/.test(text) ? value : text;
  if (typeof answer === "number" && !column.categories) {
    if (value < column.min || value > column.max) return [answer, `${value} is outside the usual range, ${usualRange(column)}.`];
    if (column.integer && column.values && !Number.isInteger(value)) {
      return [answer, `The usual answers are whole numbers, ${usualRange(column)}, and ${value} is not.`];
    }
  }
  return [answer, isFar(column.name, value) && `${answer} is far outside what training saw.`];
}

// Without a unit that its question names, and with a point for a comma that cannot group thousands.
function plainNumber({ name, question }, text) {
  const [, number, unit] = /^(.*?\d) *([^\d\s.,].*)?$/.exec(text.trim()) ?? [text, text];
  const questions = [question ?? "", ...sourcesOf(name).map((item) => item.question)];
  const isNamed = unit && questions.some((each) => each.toLowerCase().includes(`(${unit.toLowerCase()})`));
  return (isNamed ? number : text).replace(/,(?!\d{3}(?!\d))(?=\d)/, ".");
}

// Words

const figure = (number) => number.toLocaleString("en-US", { maximumSignificantDigits: 10 });

function usualRange({ type, min, max, unit = "" }) {
  return `${(type === "number" ? [min, max].map(figure) : [min, max]).join(" to ")} ${unit}`.trim();
}

// Names in quotes, as Python writes them.
function listing(names) {
  const quoted = (name) => (name.includes("'") && !name.includes('"') ? `"${name}"` : `'${name.replace(/['\\]/g, "\\$&")}'`);
  return names.slice(0, 8).map(quoted).join(", ") + (names.length > 8 ? ` and ${names.length - 8} more` : "");
}
