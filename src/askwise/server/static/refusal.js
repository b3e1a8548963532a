// A request that was not carried out.
//
// status  the HTTP status, or 0 if no answer came
// field   where the mistake is, as in ["answers", "age"]

export class Refusal extends Error {
  constructor(message, status = 0, field = []) {
    super(message);
    this.status = status;
    this.field = field;
  }

  // Whether the same request may succeed later.
  get isTemporary() {
    return this.status === 0 || this.status >= 500;
  }

  // The column whose answer was refused, if there is one.
  get column() {
    return this.field[1];
  }
}
