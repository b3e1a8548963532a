// The model's description, as GET /v1/model gives it, arranged for looking things up.

export function indexed(description) {
  const entries = [...description.items, ...description.fees];
  const items = new Map(entries.map((entry) => [entry.item, { ...entry, title: titleOf(entry, description) }]));
  const singles = description.items.filter((item) => item.columns.length === 1 && item.question);
  const questions = new Map(singles.map((item) => [item.columns[0], item.question]));
  const labelled = (column) => ({ ...column, label: questions.get(column.name) || column.question || column.name });
  return {
    ...description,
    items,
    columns: new Map(description.columns.map((column) => [column.name, labelled(column)])),
    targets: description.targets ?? [{ name: description.target, classes: description.classes }],
  };
}

export const isFee = (entry) => entry.columns.length === 0;

function titleOf(entry, { columns }) {
  if (entry.question) return entry.question;
  if (isFee(entry)) return entry.item.replaceAll("_", " ");
  const only = entry.columns.length === 1 && columns.find((column) => column.name === entry.columns[0]);
  return only?.question || entry.item;
}

// The names of the fees that an item needs, with those that the fees need in turn.
export function feesOf(model, name) {
  const direct = model.items.get(name).requires.filter((other) => isFee(model.items.get(other)));
  return [...new Set(direct.flatMap((fee) => [...feesOf(model, fee), fee]))];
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
