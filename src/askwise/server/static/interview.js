// The interview. Each change to the case goes to the backend, and is kept only once it is accepted.
//
// A backend has:
//   describe()       the model's description, as from GET /v1/model
//   advise(request)  the advice, as from POST /v1/advise. Both give a promise, and fail with a Refusal.
//   token            optional: where to keep the token, if they fail with status 401
//   fixedPolicy      optional: true if a request cannot change the policy

import { answerList } from "./answers.js";
import * as cases from "./case.js";
import { button, byId, fill, h, heading } from "./dom.js";
import * as forms from "./forms.js";
import { knownForm } from "./known.js";
import { remembered } from "./memory.js";
import { indexed } from "./model.js";
import { questionForm } from "./question.js";
import { ranking } from "./ranking.js";
import { Refusal } from "./refusal.js";
import { result } from "./result.js";
import { status } from "./status.js";
import { stoppingForm } from "./stopping.js";

const NO_INTERVIEW =
  "Patches cannot be typed in, so this page cannot interview. A program can send them to v1/advise, " +
  "which openapi.json describes.";

const saved = remembered("case");
let backend;

// What the views are given. `start` adds the `model`, and `show` adds:
//   state, advice, policy  the case, the advice for it, and the options in force
//   items                  the names of the items on the main card
//   before                 the advice without those items' answers, which gives their prices
//   explained              the advice that explains the item, if the card has just one
//   draft                  the typed answers, a Map by column
const app = { go, download };

export function startInterview(given) {
  backend = given;
  forms.enableKeyboard();
  byId("stage").addEventListener("input", keepDraft);
  return start();
}

async function start() {
  try {
    const description = await backend.describe();
    app.model = indexed(description);
    document.title = `${app.model.targets.map((target) => target.name).join(", ")} · askwise`;
    if (description.columns[0].type === "patch") draw(forms.notice("This model reads images", NO_INTERVIEW));
    else await show(saved.get() ?? cases.newCase());
  } catch (error) {
    showWhyNotStarted(error);
  }
}

function showWhyNotStarted(error) {
  if (error.status === 401) return askForToken();
  const isServerAtFault = error instanceof Refusal && error.status !== 422;
  const isCaseAtFault = app.model && saved.get() && !isServerAtFault;
  if (!isCaseAtFault) {
    return draw(forms.notice("The interview could not start", error.message, button("Try again", start)));
  }
  const buttons = [button("Download the record", download), button("New case", restart)];
  return draw(forms.notice("The open case does not suit this model", error.message, buttons));
}

// Move to `state`. If the backend refuses it, the page stays, and says why in the element `place`.
function go(state, place) {
  return forms.oneAtATime(async () => {
    try {
      await show(state);
    } catch (error) {
      if (error.status === 401) askForToken();
      else forms.complainOf(error, () => go(state, place), place);
    }
  });
}

async function show(state) {
  const { view } = state;
  const isChange = view.index != null;
  const advice = await adviceFor(state);
  const asksItems = !view.known && !view.finished;
  const items = asksItems ? (view.items ?? advice.items) : [];
  const isItemChange = isChange && items.length > 0;
  const before = isItemChange ? await adviceFor(cases.withoutOpenEntry(state)) : advice;
  const explained = items.length === 1 && !isChange ? await adviceAbout(items[0], state, advice) : null;
  const policy = cases.policyOf(app.model, state, advice);
  saved.set(state);
  Object.assign(app, { state, advice, policy, items, before, explained, draft: new Map(state.draft) });

  const tools = [button("Download", download), button("New case", restart)];
  const record = [answerList(app), !backend.fixedPolicy && stoppingForm(app)];
  draw(mainCards(), { summary: status(app), record, tools });
}

function adviceFor(state, extra = {}) {
  return backend.advise({ ...cases.requestOf(app.model, state), explain: true, ...extra });
}

// Only the advised item is explained, so for another one ask as if it were the only one on offer.
async function adviceAbout(item, state, advice) {
  if (item === advice.item) return advice;
  const unavailable = advice.ranking.map((offer) => offer.item).filter((other) => other !== item);
  const alone = await adviceFor(state, { unavailable });
  return alone.item === item ? alone : null;
}

function mainCards() {
  const { view } = app.state;
  if (view.known) return knownForm(app);
  return [app.items.length ? questionForm(app) : result(app), view.index == null && ranking(app)];
}

function draw(cards, { summary, record, tools } = {}) {
  fill(byId("status"), summary).hidden = !summary;
  fill(byId("record"), record);
  fill(byId("tools"), tools);
  forms.drawStage(cards);
}

function keepDraft() {
  if (!app.state) return;
  app.state = { ...app.state, draft: [...app.draft] };
  saved.set(app.state);
}

function askForToken() {
  const input = h("input", { type: "password", required: true, pattern: "[ -~]+", title: "ASCII characters" });
  const signIn = () => {
    backend.token.set(input.value.trim());
    start();
  };
  draw(
    forms.form(
      signIn,
      heading("This server needs a token"),
      h("p", {}, "Whoever runs the server can give it to you. It is kept until this tab is closed."),
      h("label", { class: "field" }, "Token", input),
      forms.problem(),
      forms.submitButton("Continue"),
    ),
  );
  if (backend.token.get()) forms.complain("The server did not accept that token.");
}

function restart() {
  const isEmpty = !saved.get()?.entries.length;
  if (isEmpty || confirm("Start a new case? The answers to this one will be cleared.")) go(cases.newCase());
}

function download() {
  const state = saved.get();
  const time = new Date().toISOString();
  const { id, target, method, policy } = app.model;
  const stepOf = (entry) => ({ ...entry, answers: entry.answers && Object.fromEntries(entry.answers) });
  const record = {
    time,
    model: { id, target, method, policy },
    steps: state.entries.map(stepOf),
    request: cases.requestOf(app.model, state),
    advice: app.advice,
  };
  const file = new Blob([JSON.stringify(record, null, 2)], { type: "application/json" });
  const href = URL.createObjectURL(file);
  const toTheSecond = time.slice(0, 19).replaceAll(":", "-");
  h("a", { href, download: `askwise-${toTheSecond}.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
