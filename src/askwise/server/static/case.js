// A case is plain data, and each request is made from all of it.
//
// entries  what was said, in order. {item, answers, advised} is an item that was bought, or tried in vain if
//          `answers` is null. {item: null, answers, billed} was known already. `answers` are [column, value] pairs.
// options  the policy options that the user has set.
// view     what is open: {} for the advised item, {item} for another, {known: true} for what is known already,
//          {finished: true}; with `index` when an entry is being changed.
// draft    answers that are typed and not yet sent.

export function newCase(model, options = {}) {
  const varies = ["random", "thompson"].includes(model.policy.order) && !model.policy.seed;
  const seed = varies ? crypto.getRandomValues(new Uint32Array(1))[0] : undefined;
  return { entries: [], options: { ...options, seed }, view: {}, draft: [] };
}

export const viewing = (state, view, draft = []) => ({ ...state, view, draft });

// With `entry` added, or in the place of the one being changed. Null removes that one.
export function withEntry(state, entry) {
  const entries = [...state.entries];
  entries.splice(state.view.index ?? entries.length, 1, ...(entry ? [entry] : []));
  return viewing({ ...state, entries }, {});
}

const viewOf = (entry) => (entry.item === null ? { known: true, billed: entry.billed } : { item: entry.item });

export function changing(state, index) {
  const entry = state.entries[index];
  return viewing(state, { ...viewOf(entry), index }, entry.answers ?? []);
}

export function back(state) {
  const last = state.entries.at(-1);
  return viewing({ ...state, entries: state.entries.slice(0, -1) }, viewOf(last), last.answers ?? []);
}

const answersIn = (entries) => entries.flatMap((entry) => entry.answers ?? []);

// The columns that entries other than the open one have answered.
export const settled = (state) =>
  new Set(answersIn(state.entries.filter((_, index) => index !== state.view.index)).map(([name]) => name));

export function requestOf({ entries, options }) {
  const items = entries.filter((entry) => entry.item !== null);
  return {
    known: Object.fromEntries(answersIn(entries)),
    bought: items.filter((entry) => entry.answers).map((entry) => entry.item),
    tried: items.filter((entry) => !entry.answers).map((entry) => entry.item),
    free: answersIn(entries.filter((entry) => entry.item === null && !entry.billed)).map(([name]) => name),
    ...options,
  };
}

// The options in force. Of two budgets the lower holds, as on the server.
export function policyOf(model, { options }) {
  const budget = Math.min(model.policy.budget ?? Infinity, options.budget ?? Infinity);
  const set = Object.entries(options).filter(([, value]) => value != null);
  return { ...model.policy, ...Object.fromEntries(set), budget };
}
