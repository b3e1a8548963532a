// Numbers, answers and reasons as a person reads them.

export function amount(value) {
  const small = value !== 0 && Math.abs(value) < 1;
  const digits = small ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 };
  return value.toLocaleString("en", digits);
}

export function price(value) {
  const cents = !Number.isInteger(value) && value >= 0.1;
  return cents ? value.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 }) : amount(value);
}

export function percent(share) {
  if (share > 0.995 && share < 1) return ">99%";
  return share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;
}

export const spelt = (value) => (typeof value === "boolean" ? (value ? "Yes" : "No") : String(value));

// The keys of `proba` are the classes as Python writes them.
export function chanceOf(proba, label) {
  const key = typeof label === "boolean" ? (label ? "True" : "False") : String(label);
  return proba[Object.hasOwn(proba, key) ? key : Object.keys(proba).find((other) => Number(other) === label)];
}

// A number and its deviation, to the digits that the deviation leaves meaningful.
export function estimate({ prediction, std }) {
  const digits = Math.min(Math.max(1 - Math.floor(Math.log10(std || 1e-3)), 0), 12);
  const places = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return [prediction, std].map((value) => value.toLocaleString("en", places));
}

export function verdict(fields) {
  if (!fields.proba) return estimate(fields).join(" ± ");
  return `${spelt(fields.prediction)} (${percent(chanceOf(fields.proba, fields.prediction))})`;
}

export const STOPS = {
  confident: "Stopped because the prediction is confident enough.",
  no_gain: "Stopped because nothing more is worth its price.",
  exhausted: "Stopped because nothing is left to ask.",
  budget: "Stopped because nothing more fits the budget.",
};

const ORDERS = {
  static: "It comes next in the fixed order.",
  random: "It was drawn at random.",
  thompson: "It was drawn by chance, with better odds for early steps that tell much.",
  consecutive: "It is the next step in time.",
};
const METHODS = {
  panel: "It comes next in the fixed panel.",
  tree: "The decision tree branches on it here.",
};

export function reason({ model, advice, policy }, offer) {
  if (offer.item !== advice.item) {
    return advice.item === null ? "You chose to go on." : `You chose it. The advice was: ${advice.question}`;
  }
  if (offer.cost === 0) return "It costs nothing.";
  const among = advice.ranking[0].item === offer.item ? "is left" : "fits the budget";
  const best = `Of all that ${among}, it promises the most information for its price.`;
  return ORDERS[policy.order] ?? METHODS[model.method] ?? best;
}
