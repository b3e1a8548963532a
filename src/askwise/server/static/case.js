// A case is plain data, and each request is made from all of it. No function here changes its argument.
//
// entries  what has been entered, in order. Answers are [column, value] pairs.
//            {item, answers, advised, step, round}  an item that was bought, or passed over if `answers` is null.
//                The items of one form share a `step`, and `round` is the number of rounds done after it.
//            {item: null, answers, billed}          what was known already. There is at most one such entry.
// id       by which the server's audit and its random orders choose.
// options  the policy options that the user has set for this case.
// view     what is open: {} for the advised items, {items} for others, {finished: true} for the result,
//          {known: true} for what is known already. With `index`, that entry is being changed.
//          `resume` holds the view and the draft to go back to afterwards.
// draft    answers that are typed and not yet sent.

import { feesBehind, feesOf } from "./model.js";
import { randomHex } from "./random.js";

export const newCase = () => ({ id: randomHex(8), entries: [], options: {}, view: {}, draft: [] });

export const viewing = (state, view) => ({ ...state, view, draft: resumed(state).draft });

// Leave a form that was opened by "Change" or for what is known already, with nothing changed.
export const resumed = (state) => ({ ...state, ...state.view.resume });

function interrupted(state, view, draft) {
  const resume = state.view.resume ?? { view: state.view, draft: state.draft };
  return { ...state, view: { ...view, resume }, draft };
}

export function changing(state, index) {
  const { item, answers, billed } = state.entries[index];
  const view = item === null ? { known: true, billed, index } : { items: [item], index };
  return interrupted(state, view, answers ?? []);
}

export function enteringKnown(state) {
  const index = state.entries.findIndex((entry) => entry.item === null);
  return index < 0 ? interrupted(state, { known: true }, []) : changing(state, index);
}

// Undo the last form. Its answers go back into the draft, so that they need not be typed again.
export function back(state) {
  const last = state.entries.at(-1);
  if (last.item === null) return changing(state, state.entries.length - 1);
  const undone = state.entries.filter((entry) => entry.step === last.step);
  return {
    ...state,
    entries: state.entries.filter((entry) => !undone.includes(entry)),
    view: { items: undone.map((entry) => entry.item) },
    draft: [...state.draft, ...answersIn(undone)],
  };
}

// With `added` at the end, or in the place of the entry that is being changed.
export function withEntries(model, state, added) {
  const entries = [...state.entries];
  entries.splice(state.view.index ?? entries.length, 1, ...added);
  const answered = columnsIn(entries);
  const isAnswered = (item) => model.items.get(item).columns.every((column) => answered.has(column));
  // An item that was passed over, and whose answers have come in another way, is no longer missing.
  const kept = entries.filter((entry) => entry.answers || !isAnswered(entry.item));
  const draft = resumed(state).draft.filter(([column]) => !answered.has(column));
  return { ...state, entries: kept, view: {}, draft };
}

// The case without the entry that is being changed.
export function withoutOpenEntry(state) {
  return { ...state, entries: state.entries.filter((_, index) => index !== state.view.index) };
}

const answersIn = (entries) => entries.flatMap((entry) => entry.answers ?? []);
export const columnsIn = (entries) => new Set(answersIn(entries).map(([column]) => column));
export const itemEntries = (state) => state.entries.filter((entry) => entry.item !== null);
const boughtEntries = (state) => itemEntries(state).filter((entry) => entry.answers);

export const nextStep = (state) => 1 + Math.max(0, ...itemEntries(state).map((entry) => entry.step));
export const roundsDone = (state) => Math.max(0, ...boughtEntries(state).map((entry) => entry.round ?? 0));

export function requestOf(model, state) {
  const passedOver = itemEntries(state).filter((entry) => !entry.answers);
  const unbilled = [...columnsIn(state.entries.filter((entry) => entry.item === null && !entry.billed))];
  const coveredFees = new Set(unbilled.flatMap((column) => feesBehind(model, column)));
  return {
    known: Object.fromEntries(answersIn(state.entries)),
    bought: boughtNames(model, state),
    tried: passedOver.map((entry) => entry.item),
    free: [...unbilled, ...coveredFees],
    round: roundsDone(state) || undefined,
    case_id: state.id,
    ...state.options,
  };
}

// The items in order. The server adds their fees, but cannot know in which rounds a recurring one was paid.
function boughtNames(model, state) {
  const names = [];
  const payments = new Set();
  for (const { item, round } of boughtEntries(state)) {
    const recurring = feesOf(model, item).filter((fee) => model.items.get(fee).each_round);
    for (const fee of round === undefined ? [] : recurring) {
      const payment = `${round} ${fee}`;
      if (!payments.has(payment)) names.push(fee);
      payments.add(payment);
    }
    names.push(item);
  }
  return names;
}

// The options in force. Of two budgets the lower holds, as on the server, and an audited case has none.
export function policyOf(model, { options }, advice) {
  const given = Object.entries(options).filter(([, value]) => value != null);
  const budget = Math.min(model.policy.budget ?? Infinity, options.budget ?? Infinity);
  return { ...model.policy, ...Object.fromEntries(given), budget: advice.audited ? Infinity : budget };
}

// Whether a bill of `total` is over the budget, allowing for rounding.
export const isOverBudget = (total, policy) => total > policy.budget * (1 + 1e-9);
