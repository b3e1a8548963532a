// The buttons that several cards share. Each reads the case when it is pressed, so that it has the draft.

import * as cases from "./case.js";
import { button, link } from "./dom.js";

export const cancelButton = (app) => button("Cancel", () => app.go(cases.resumed(app.state)));

export const removeButton = (app) => button("Remove", () => app.go(cases.withEntries(app.model, app.state, [])));

export const knownLink = (app) => link("Enter what I already know", () => app.go(cases.enteringKnown(app.state)));

export const finishLink = (app) => link("Finish now", () => app.go(cases.viewing(app.state, { finished: true })));

export function backButton(app) {
  if (app.state.view.finished) return button("Back", () => app.go(cases.viewing(app.state, {})));
  return app.state.entries.length > 0 && button("Back", () => app.go(cases.back(app.state)));
}
