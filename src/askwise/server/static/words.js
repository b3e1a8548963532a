// Numbers, answers and predictions as a person reads them.

// The words of the controls that both pages share. The respondent's page replaces them with its own.
export const words = {
  yes: "Yes",
  no: "No",
  choose: "Choose…",
  another_value: "Another value",
  tick_all: "Tick all that apply.",
  none_of_these: "None of these",
  no_reply: "The server did not answer. Nothing is lost.",
  try_again: "Try again",
};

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
  return value ? words.yes : words.no;
}

// A choice whose label could be mistaken for another's code has both in its name, and shows the label alone.
export function answerText(column, value) {
  if (typeof value === "number" && column.unit) return `${value} ${column.unit}`;
  return column.labels?.[column.categories.indexOf(value)] ?? spelled(value);
}

export const roundName = (round, { rounds }) => (round > (rounds ?? Infinity) ? "Extra round" : `Round ${round}`);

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

export const ZONES = { low: "Low risk", high: "High risk", undecided: "Undecided" };

// Near a threshold, whole per cents could put the risk on its wrong side.
export function riskOf({ proba }, { positive, rule_out: ruleOut, rule_in: ruleIn }) {
  const risk = chanceOf(proba, positive);
  const isNear = [ruleOut, ruleIn].some((threshold) => threshold != null && Math.abs(risk - threshold) < 0.01);
  return isNear ? `${Number((100 * risk).toPrecision(4))}%` : percent(risk);
}

export function zoneSentence(zone, { positive, rule_out: ruleOut, rule_in: ruleIn }) {
  const chance = `The chance of “${spelled(positive)}”`;
  if (zone === "low") return `${chance} is at most ${amount(100 * ruleOut)}%.`;
  if (zone === "high") return `${chance} is at least ${amount(100 * ruleIn)}%.`;
  const above = ruleOut != null && `above ${amount(100 * ruleOut)}%`;
  const below = ruleIn != null && `below ${amount(100 * ruleIn)}%`;
  return `${chance} is ${[above, below].filter(Boolean).join(" and ")}.`;
}
