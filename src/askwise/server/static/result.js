// The prediction: beside the question, with the bill, and on the card that ends an interview, with its reasons.

import { actions, bar, button, h, heading, quiet, row } from "./dom.js";
import { problem } from "./forms.js";
import { predictionsIn } from "./model.js";
import { backButton, changeLink, knownLink } from "./record.js";
import * as text from "./words.js";

const MOST_CLASSES = 4;
const MOST_REASONS = 8;
const FINISHED_EARLY = "You finished early. The advice was to go on.";
const NOT_COVERED = "The guarantee does not cover a case that was finished early.";

export const status = (app) => [predictions(app), bill(app), warnings(app)];

function predictions({ model, advice, page }) {
  const targets = predictionsIn(model, advice);
  return h(
    "div",
    { id: "prediction", class: advice.zone && `zone-${advice.zone}` },
    targets.length === 1 ? inFull(targets[0], advice, page.policy) : inBrief(targets),
    advice.zone && h("p", { id: "zone", class: "quiet" }, text.zoneSentence(advice.zone, page.policy)),
    !advice.proba && quiet(text.STD_MEANING),
  );
}

// With zones, the zone and the risk lead. The likeliest class may be "no" at a risk that is high.
function inFull(target, advice, policy) {
  const { value, certainty } = advice.zone
    ? { value: h("span", { class: "zone" }, text.ZONES[advice.zone]), certainty: text.riskOf(advice, policy) }
    : text.figuresOf(target);
  const stressed = advice.zone ? policy.positive : target.prediction;
  return [
    h("h2", { class: "minor" }, "Prediction: ", h("span", { class: "name" }, target.name)),
    h("p", { class: "figure" }, value, " ", h("small", {}, certainty)),
    target.proba && chances(target, stressed),
    coverage(target),
  ];
}

function inBrief(targets) {
  const line = (target) => {
    const { value, certainty } = text.figuresOf(target);
    const figures = h("span", { class: "cost" }, h("b", {}, value), " ", h("small", {}, certainty));
    return [h("p", { class: "score" }, h("span", {}, target.name), figures), coverage(target)];
  };
  return [h("h2", { class: "minor" }, "Predictions"), targets.map(line)];
}

// What a model that is calibrated for coverage adds.
function coverage({ set, interval }) {
  if (set) return quiet(`Prediction set: ${set.map(text.spelled).join(", ")}`);
  return interval && quiet(`Interval: ${interval.map(text.amount).join(" to ")}`);
}

function chances({ classes, proba }, stressed) {
  const rows = classes.map((label) => ({ label, chance: text.chanceOf(proba, label) }));
  if (rows.length > MOST_CLASSES) rows.sort((a, b) => b.chance - a.chance);
  const cells = ({ label, chance }) => [
    h("span", {}, text.spelled(label)),
    bar(chance, label === stressed ? "" : "soft"),
    h("span", { class: "cost" }, text.percent(chance)),
  ];
  return h("div", { class: "chances" }, rows.slice(0, MOST_CLASSES).map(cells));
}

function bill({ advice, page }) {
  const { budget } = page.policy;
  const spent = h("span", { id: "spent" }, text.price(advice.spent));
  return h(
    "div",
    { id: "bill" },
    h("h2", { class: "minor" }, "Spent"),
    h("p", { class: "figure" }, spent, budget != null && h("small", {}, ` of ${text.price(budget)}`)),
    budget != null && bar(advice.spent / budget),
    advice.audited && h("p", { id: "audited", class: "quiet" }, "Chosen for the audit, so it gets every item."),
    advice.spent > budget && h("p", { class: "quiet warning" }, "Over budget."),
  );
}

function warnings({ model, advice, page }) {
  const sentences = [...advice.warnings, ...confirmations(model, page)];
  const paragraphs = sentences.map((sentence) => h("p", { class: "warning" }, sentence));
  return sentences.length > 0 && h("div", { id: "warnings" }, paragraphs);
}

function confirmations(model, { confirmed }) {
  return Object.entries(confirmed).map(([name, value]) => {
    const column = model.columns.get(name);
    return `${column.label}: ${text.answerText(column, value)} is far outside what training saw, and was confirmed.`;
  });
}

export function result(app) {
  const { model, advice, page } = app;
  const targets = predictionsIn(model, advice);
  const verdicts = targets.map((target) => h("div", {}, `${target.name}: ${text.verdict(target)}`));
  const zone = advice.zone && `${text.ZONES[advice.zone]}: ${text.riskOf(advice, page.policy)}`;
  const count = page.record.filter(({ state }) => state !== "fee" && state !== "unavailable").length;
  const stopped = advice.stop ? `Stopped because ${model.stops[advice.stop]}.` : FINISHED_EARLY;
  const isCutShort = !advice.stop && advice.guarantee === model.guarantee?.sentence;
  const isFinal = advice.pending.length === 0 && page.far.length === 0;
  const classes = ["card", targets.length > 1 && "several", advice.zone && `zone-${advice.zone}`];
  return h(
    "section",
    { id: "result", class: classes.filter(Boolean).join(" ") },
    h("div", { class: "eyebrow" }, isFinal ? "Result" : "Result so far"),
    heading(zone ? h("span", { class: "zone" }, zone) : verdicts),
    advice.zone && h("p", {}, text.zoneSentence(advice.zone, page.policy)),
    h("p", {}, stopped, ` Spent ${text.price(advice.spent)} on ${count} ${count === 1 ? "item" : "items"}.`),
    !advice.proba && quiet(text.STD_MEANING),
    reservations(app),
    advice.guarantee && h("p", { class: "note" }, isCutShort ? NOT_COVERED : advice.guarantee),
    problem(),
    actions(button("Download the record", app.download, { class: "primary" }), backButton(app)),
    row(knownLink(app)),
    targets.map((target) => reasons(app, target)),
  );
}

// What a reader of the result must know: what it lacks, what it leaves out, and what it takes on trust.
function reservations(app) {
  const { model, advice, page } = app;
  const titleOf = (item) => model.items.get(item).title;
  const note = (...contents) => h("p", { class: "note warning" }, contents);
  const confirmButton = (column) => {
    const confirm = () => app.go({ events: [{ confirm: [column] }], view: app.state.view });
    return button(`Confirm ${model.columns.get(column).label}`, confirm, { class: "link" });
  };
  const pending = page.record.filter((line) => line.state === "pending");
  return [
    page.far.length > 0 && note(advice.warnings.join(" "), page.far.map(confirmButton)),
    pending.map((line) => note(`Result to come: ${titleOf(line.item)}`, changeLink(app, line))),
    page.missing.map((item) => note(`Missing, though it is compulsory: ${titleOf(item)}`)),
    advice.withheld.map(({ item, reason }) => note(`Not used: ${titleOf(item)}. ${reason}`)),
    confirmations(model, page).map((sentence) => note(sentence)),
  ];
}

// A bar for each item that moved the prediction, to the right if it raised it.
function reasons({ model, advice, page }, { name, classes, prediction, reasons: all }) {
  if (!all?.length) return null;
  // The effects are on the predicted class. Of two classes, the other moves by as much the other way.
  const about = advice.zone && classes.length === 2 ? page.policy.positive : prediction;
  const sign = about === prediction ? 1 : -1;
  const shown = all.slice(0, MOST_REASONS).map(({ item, effect }) => [model.items.get(item).title, effect]);
  const rest = all.slice(MOST_REASONS);
  if (rest.length > 0) shown.push([`The other ${rest.length}`, rest.reduce((total, { effect }) => total + effect, 0)]);
  const largest = Math.max(...shown.map(([, effect]) => Math.abs(effect)));
  const cells = ([title, own]) => {
    const effect = sign * own;
    const size = classes ? (100 * Math.abs(effect)).toFixed(1) : text.amount(Math.abs(effect));
    return [
      h("span", { dir: "auto" }, title),
      bar(-effect / largest, "against"),
      bar(effect / largest),
      h("span", { class: "cost" }, `${effect < 0 ? "−" : "+"}${size}`),
    ];
  };
  const ofTarget = model.targets.length > 1 ? ` for ${name}` : "";
  const title = `What moved ${classes ? `the chance of “${text.spelled(about)}”${ofTarget}, in points` : name}`;
  return h("div", { class: "reasons" }, h("h3", {}, title), h("div", { class: "effects" }, shown.map(cells)));
}
