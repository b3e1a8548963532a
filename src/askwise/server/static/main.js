// The interview: each change to the case is sent to the server, and kept only once it is accepted.

import { Refusal, advise, getModel, remembered, token } from "./api.js";
import * as cases from "./case.js";
import { button, fill, form, h, problem } from "./dom.js";
import { stage } from "./stage.js";
import { record, status } from "./summary.js";

const place = (id) => document.getElementById(id);
const saved = remembered("case");

// What the views are given. `start` adds the model; `go` adds the state, its advice and the draft.
const app = {
  go,
  complain,
  download,
  title: (item) => app.items.get(item).question || item,
  label: (column) => app.questions.get(column) || column,
};
let busy = false;

async function start() {
  try {
    const model = await getModel();
    document.title = `${model.target} · askwise`;
    if (model.columns[0].type === "patch") return notice("This model reads images", NO_INTERVIEW);
    const single = model.items.filter((item) => item.columns.length === 1);
    Object.assign(app, {
      model,
      items: new Map([...model.items, ...model.fees].map((item) => [item.item, item])),
      columns: new Map(model.columns.map((column) => [column.name, column])),
      questions: new Map(single.map((item) => [item.columns[0], item.question])),
    });
    await show(saved.get() ?? cases.newCase(model));
  } catch (error) {
    if (error.status === 401) return askForToken();
    if (!app.model || (error instanceof Refusal && error.status !== 422)) {
      return notice("The interview could not start", error.message, button("Try again", start));
    }
    const buttons = [button("Download the record", download), button("New case", () => restart({}))];
    notice("The open case does not suit this model", error.message, buttons);
  }
}

const NO_INTERVIEW =
  "Patches cannot be typed in, so this page cannot interview. A program can send them to v1/advise, " +
  "which openapi.json describes.";

async function go(state) {
  if (busy) return;
  document.body.ariaBusy = busy = true;
  try {
    await show(state);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (error.status === 401) askForToken();
    else complain(error.message, error.field[0] === "known" && error.field[1]);
  } finally {
    document.body.ariaBusy = busy = false;
  }
}

async function show(state) {
  const request = { ...cases.requestOf(state), explain: true };
  const advice = await advise(request);
  const { item, index } = state.view;
  const chosen = item != null && index == null && item !== advice.item;
  const explanation = chosen ? await explanationOf(item, request, advice) : advice.explanation;
  const policy = cases.policyOf(app.model, state);
  saved.set(state);
  Object.assign(app, { state, advice, explanation, policy, draft: new Map(state.draft) });
  const tools = [button("Download", download), button("New case", () => restart(state.options))];
  draw(stage(app), status(app), record(app), tools);
}

// The server explains the item that it advises, so ask as if `item` were the only one on offer.
async function explanationOf(item, request, advice) {
  const unavailable = advice.ranking.map((offer) => offer.item).filter((other) => other !== item);
  const alone = await advise({ ...request, unavailable });
  return alone.item === item ? alone.explanation : [];
}

function draw(main, summary = null, answers = null, tools = null) {
  fill(place("stage"), main);
  fill(place("status"), summary).hidden = !summary;
  fill(place("record"), answers);
  fill(place("tools"), tools);
  const card = place("stage").firstElementChild;
  const first = [".field :checked:not(option)", "input, select", "h2"].map((kind) => card.querySelector(kind));
  first.find(Boolean).focus({ preventScroll: true });
  scrollTo(0, 0);
}

function complain(message, column) {
  fill(place("problem"), message).scrollIntoView({ block: "nearest" });
  const field = [...document.querySelectorAll("[data-column]")].find((other) => other.dataset.column === column);
  field?.querySelector("input:not([type=radio]), select")?.focus();
}

function notice(title, text, buttons) {
  const heading = h("h2", { tabindex: -1 }, title);
  draw(h("section", { class: "card" }, heading, h("p", {}, text), problem(), h("div", { class: "row" }, buttons)));
}

function askForToken() {
  const input = h("input", { type: "password", required: true, pattern: "[ -~]+", title: "ASCII characters" });
  const enter = () => {
    token.set(input.value.trim());
    start();
  };
  const field = h("label", { class: "field" }, "Token", input);
  const text = h("p", {}, "Whoever runs the server can give it to you. It is kept until this tab is closed.");
  const submit = h("button", { type: "submit", class: "primary" }, "Continue");
  draw(form(enter, h("h2", {}, "This server needs a token"), text, field, problem(), submit));
  if (token.get()) complain("The server did not accept that token.");
}

function restart(options) {
  if (!saved.get()?.entries.length || confirm("Start a new case? The answers to this one will be cleared.")) {
    go(cases.newCase(app.model, options));
  }
}

function download() {
  const [state, time] = [saved.get(), new Date().toISOString()];
  const { target, method, policy } = app.model;
  const content = {
    time,
    model: { target, method, policy },
    steps: state.entries.map((entry) => ({ ...entry, answers: entry.answers && Object.fromEntries(entry.answers) })),
    request: cases.requestOf(state),
    advice: app.advice,
  };
  const href = URL.createObjectURL(new Blob([JSON.stringify(content, null, 2)], { type: "application/json" }));
  h("a", { href, download: `askwise-${time.slice(0, 19).replaceAll(":", "-")}.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

place("stage").addEventListener("input", () => app.state && saved.set({ ...app.state, draft: [...app.draft] }));
start();
