// The form for what the user knew before the interview.

import * as cases from "./case.js";
import { whenChecked } from "./checks.js";
import { control } from "./controls.js";
import { actions, h, heading, quiet, searchable } from "./dom.js";
import { form, problem, submitButton } from "./forms.js";
import { cancelButton, removeButton } from "./navigation.js";

export function knownForm(app) {
  const { model, state, draft } = app;
  const answeredElsewhere = cases.columnsIn(cases.withoutOpenEntry(state).entries);
  const open = [...model.columns.values()].filter((column) => !answeredElsewhere.has(column.name));
  const filled = open.filter((column) => draft.has(column.name));
  const empty = open.filter((column) => !draft.has(column.name));
  const fields = searchable([...filled, ...empty], {
    most: Math.max(16, filled.length),
    label: "Search the questions",
    textOf: (column) => `${column.label} ${column.name}`,
    draw: (column) => control(column, draft, { compact: true }),
  });

  const oninput = () => {
    state.view.billed = billed.checked; // Kept with the draft, over a reload.
  };
  const billed = h("input", { type: "checkbox", checked: state.view.billed, oninput });
  const save = (answers) => {
    const entries = answers.length ? [{ item: null, answers, billed: billed.checked }] : [];
    app.go(cases.withEntries(model, app.state, entries));
  };
  return form(
    () => whenChecked(model.columns, [...draft], save),
    heading("What do you already know?"),
    quiet("Fill in what you have, and leave the rest empty."),
    open.length > 0 && h("div", { class: "known" }, fields),
    h("label", { class: "check" }, billed, "Add their prices to the bill"),
    problem(),
    actions(submitButton("Save"), state.view.index != null && removeButton(app), cancelButton(app)),
  );
}
