// The model's description, as GET /v1/model gives it, arranged for looking things up.

export function indexed(description) {
  const singles = description.items.filter((item) => item.columns.length === 1 && item.question);
  const questions = new Map(singles.map((item) => [item.columns[0], item.question]));
  const columns = new Map();
  for (const column of description.columns) {
    const label = questions.get(column.name) || column.question || column.name;
    columns.set(column.name, { ...column, label });
  }
  const items = new Map();
  for (const entry of [...description.items, ...description.fees]) {
    items.set(entry.item, { ...entry, title: titleOf(entry, columns) });
  }
  return { ...description, items, columns };
}

export const isFee = (entry) => entry.columns.length === 0;

function titleOf(entry, columns) {
  if (entry.question) return entry.question;
  if (isFee(entry)) return entry.item.replaceAll("_", " ");
  const question = entry.columns.length === 1 && columns.get(entry.columns[0]).question;
  return question || entry.item;
}

// The names of the fees that an item needs, with those that the fees need in turn.
export function feesOf(model, name) {
  // A case that is left over from another model may name an item that this one lacks.
  const required = model.items.get(name)?.requires ?? [];
  const direct = required.filter((other) => isFee(model.items.get(other)));
  return [...new Set(direct.flatMap((fee) => [...feesOf(model, fee), fee]))];
}

// The one-time fees that were paid if `column` is known: those that every item which reveals it needs.
export function feesBehind(model, column) {
  const sources = [...model.items.values()].filter((item) => item.columns.includes(column));
  const [first = [], ...others] = sources.map((source) => feesOf(model, source.item));
  const shared = first.filter((fee) => others.every((fees) => fees.includes(fee)));
  return shared.filter((fee) => !model.items.get(fee).each_round);
}

// What an advice, or one of its likely answers, predicts for each target.
// With several targets, each of its fields is an object by target.
export function predictionsIn(model, advice) {
  const isSeveral = model.targets.length > 1;
  return model.targets.map(({ name, classes }) => {
    const own = (field) => (isSeveral ? field?.[name] : field);
    return {
      name,
      classes,
      prediction: own(advice.prediction),
      proba: own(advice.proba),
      std: own(advice.std),
      set: own(advice.prediction_set),
      interval: own(advice.interval),
    };
  });
}
