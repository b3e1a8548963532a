// Numbers, answers and predictions as a person reads them.

// Every column takes this answer. It is billed, and it is no evidence.
export const DECLINED = "Prefer not to say";
export const STD_MEANING = "± is one standard deviation: about two in three true values lie that close.";

export function amount(value) {
  const isSmall = value !== 0 && Math.abs(value) < 1;
  const digits = isSmall ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 };
  return value.toLocaleString("en", digits);
}

function withDecimals(value, decimals) {
  return value.toLocaleString("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
}

export function price(value) {
  const hasCents = !Number.isInteger(value) && value >= 0.1;
  return hasCents ? withDecimals(value, 2) : amount(value);
}

export function percent(share) {
  if (share > 0.995 && share < 1) return ">99%";
  if (share > 0 && share < 0.005) return "<1%";
  return `${Math.round(100 * share)}%`;
}

export function spelled(value) {
  if (typeof value !== "boolean") return String(value);
  return value ? "Yes" : "No";
}

export function answerText(column, value) {
  return typeof value === "number" && column.unit ? `${value} ${column.unit}` : spelled(value);
}

// The keys of `proba` are the classes as Python writes them, such as "True" and "1.0".
export function chanceOf(proba, label) {
  if (typeof label === "boolean") return proba[label ? "True" : "False"];
  if (Object.hasOwn(proba, label)) return proba[label];
  return proba[Object.keys(proba).find((key) => Number(key) === label)];
}

// One target's prediction and how certain it is. A number gets the digits that its deviation leaves meaningful.
export function figuresOf({ prediction, proba, std }) {
  if (proba) return { value: spelled(prediction), certainty: percent(chanceOf(proba, prediction)) };
  const magnitude = Math.floor(Math.log10(std || 1));
  const decimals = Math.min(Math.max(1 - magnitude, 0), 12);
  return { value: withDecimals(prediction, decimals), certainty: `± ${withDecimals(std, decimals)}` };
}

export function verdict(target) {
  const { value, certainty } = figuresOf(target);
  return target.proba ? `${value} (${certainty})` : `${value} ${certainty}`;
}

export function zoneSentence(zone, { positive, rule_out: ruleOut, rule_in: ruleIn }) {
  const chance = positive == null ? "the chance" : `the chance of “${spelled(positive)}”`;
  if (zone === "low") return `Low risk: ${chance} is at most ${amount(100 * ruleOut)}%.`;
  if (zone === "high") return `High risk: ${chance} is at least ${amount(100 * ruleIn)}%.`;
  const above = ruleOut != null && `above ${amount(100 * ruleOut)}%`;
  const below = ruleIn != null && `below ${amount(100 * ruleIn)}%`;
  return `Undecided: ${chance} is ${[above, below].filter(Boolean).join(" and ")}.`;
}
