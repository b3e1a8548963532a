// The form "When to stop": policy options for the open case alone. An empty field leaves the server's rule.

import { button, h, heading, quiet } from "./dom.js";
import { complain, form, problem, submitButton } from "./forms.js";
import { spelled } from "./words.js";

const PLACE = "stopping-problem";
const NUMBER = /^(?![1-9]\d{0,2},\d{3}$)\d*[.,]?\d+$/; // "1,250" could be either of two numbers.

// `suits` is "classes", "numbers", "risk", which needs one target with classes,
// or "mistakes", which needs their prices.
const OPTIONS = [
  { name: "mean_cost", label: "Aim to spend, on average" },
  { name: "budget", label: "Budget for this case" },
  { name: "confidence", label: "Stop when this sure (%)", suits: "classes", perCent: true },
  { name: "max_std", label: "Stop when ± is this small", suits: "numbers" },
  { name: "rule_out", label: "Low risk up to (%)", suits: "risk", perCent: true },
  { name: "rule_in", label: "High risk from (%)", suits: "risk", perCent: true },
  { name: "stake", label: "Stake, which multiplies the price of a mistake", suits: "mistakes" },
  { name: "min_items", label: "Fewest items" },
  { name: "rounds", label: "Most rounds" },
  { name: "per_round", label: "Most items in a round" },
];

export function stoppingForm(app) {
  const { targets, policy } = app.model;
  const { classes } = targets[0];
  const suited = { classes, numbers: !classes, risk: classes && targets.length === 1, mistakes: policy.error_costs };
  const fields = OPTIONS.filter(({ suits }) => !suits || suited[suits]).map((option) => fieldFor(app, option));
  const positive = suited.risk && positiveMenu(app, classes);
  const isChanged = fields.some((field) => field.input.value !== "");

  const labelled = ({ name, label, input }) => [
    name === "rule_out" && h("label", { class: "field" }, "Risk is the chance of", positive.select),
    h("label", { class: "field" }, label, input),
  ];
  return form(
    () => apply(app, fields, positive),
    h(
      "details",
      {},
      h("summary", {}, "When to stop", isChanged && h("span", { class: "tag" }, "changed for this case")),
      quiet("An empty field keeps the server's rule, and so does a new case."),
      fields.map(labelled),
      problem(PLACE),
      h("button", { type: "submit" }, "Apply"),
    ),
  );
}

// The first form of a case whose stake the server cannot take from its answers. `begin` gets the number.
export function stakeForm(app, begin) {
  const field = fieldFor({ model: app.model, state: { case: { policy: {} } } }, { name: "stake" });
  const submit = () => {
    const { value, error = "give a number." } = read(app, field);
    return value === undefined ? complain(`Stake: ${error}`) : begin(value);
  };
  const label = h("label", { class: "field" }, String(app.model.policy.stake), field.input);
  return form(submit, heading("What is at stake in this case?"), label, problem(), submitButton("Continue"));
}

function fieldFor({ model, state }, option) {
  const shown = (value) => (typeof value === "number" ? rounded(option.perCent ? 100 * value : value) : value);
  const input = h("input", {
    type: "text",
    inputmode: "decimal",
    placeholder: shown(model.policy[option.name]) ?? "none",
    value: shown(state.case.policy[option.name]),
  });
  return { ...option, input };
}

const rounded = (value) => Number(value.toPrecision(12));

function positiveMenu({ page }, classes) {
  const chosen = page.policy.positive ?? classes.at(-1);
  const options = classes.map((label) => h("option", { selected: label === chosen }, spelled(label)));
  const select = h("select", {}, options);
  return { select, read: () => classes[select.selectedIndex] };
}

function apply(app, fields, positive, confirmed = []) {
  const options = { ...app.state.case.policy };
  for (const field of fields) {
    const { value, error } = read(app, field);
    if (error) return complain(`${field.label}: ${error}`, { place: PLACE });
    // 0.95 is more often a share that was meant as 95% than it is 0.95%.
    const mayBeShare = field.perCent && value > 0 && value <= 1 && value / 100 !== options[field.name];
    if (mayBeShare && !confirmed.includes(field)) {
      const choose = (perCent) =>
        button(`${perCent}%`, () => {
          field.input.value = perCent;
          apply(app, fields, positive, [...confirmed, field]);
        });
      const meant = rounded(100 * value);
      const buttons = [choose(meant), choose(value)];
      return complain(`${field.label}: did you mean ${meant}% or ${value}%?`, { buttons, place: PLACE });
    }
    options[field.name] = field.perCent && value !== undefined ? value / 100 : value;
  }
  const hasZones = ["rule_out", "rule_in"].some((name) => (options[name] ?? app.model.policy[name]) != null);
  options.positive = hasZones ? positive.read() : undefined;
  return app.go({ policy: options, draft: app.questionDraft() }, PLACE);
}

// The number in a field as {value}, which is undefined if the field is empty, or as {error}.
function read({ model }, { name, input, perCent }) {
  const text = input.value.trim();
  if (text === "") return {};
  const digits = perCent ? text.replace(/ ?%$/, "") : text;
  if (!NUMBER.test(digits)) return { error: "type the number alone, with no mark between thousands." };
  const value = Number(digits.replace(",", "."));
  if (perCent && value > 100) return { error: "it cannot be above 100." };
  if (name === "budget" && value > (model.policy.budget ?? Infinity)) {
    return { error: `it cannot be above the server's budget, which is ${model.policy.budget}.` };
  }
  return { value };
}
