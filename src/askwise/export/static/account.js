// A case's account, derived from the events that the page sends. It is a copy of askwise/_live/account.py.

import { isRefuted, protocol, readAnswer, usable } from "./protocol.js";

export const items = new Map(protocol.items.map((item) => [item.item, item]));
export const fees = new Map(protocol.fees.map((fee) => [fee.item, fee]));
export const costOf = (names) => names.reduce((sum, name) => sum + (items.get(name) ?? fees.get(name)).cost, 0);
export const columnsOf = (list) => new Set(list.flatMap((item) => item.columns));
export const sourcesOf = (column) => protocol.items.filter((item) => item.columns.includes(column));

export class Account {
  values = new Map(); // By column, as the protocol reads them. Those that are withheld are here too.
  written = new Map();
  orders = []; // Each has the `names` of its items, and the fees that are `covered` for it.
  unavailable = []; // Such an item keeps its place in its order, in case its result comes after all.
  free = new Map(); // The columns that are not billed, each with whether its one-time fees count as paid.
  confirmed = new Set();

  constructor(events) {
    this.events = events;
    for (const event of events) {
      if (event.order) this.order(event.order);
      else if (event.answer) this.answer(event.answer);
      else if (event.know) for (const column of this.enter(event.know)) this.free.set(column, !!event.with_fees);
      else if (event.no_result) this.orderLate(event.no_result);
      else if (event.confirm) this.confirmed = new Set([...this.confirmed, ...event.confirm]);
      else if (event.unavailable) {
        this.unavailable = [...new Set([...this.unavailable, ...event.unavailable])];
        this.forgetResultsOf(event.unavailable);
      } else {
        this.takeOut(event.cancel);
        this.forgetResultsOf(event.cancel);
      }
    }
  }

  after(...events) {
    return new Account([...this.events, ...events]);
  }

  // What is derived

  get ordered() {
    return this.orders.flatMap((order) => order.names);
  }

  get billed() {
    return this.ordered.filter((name) => !this.unavailable.includes(name)).map((name) => items.get(name));
  }

  // For each order, the `names` of its items, each after the fees that came with it, and its `round` or null.
  get bill() {
    const paid = new Set();
    let rounds = 0;
    return this.orders.map((order) => {
      const kept = order.names.filter((name) => !this.unavailable.includes(name)).map((name) => items.get(name));
      const names = [];
      for (const item of kept) {
        const isDue = (fee) => !order.covered.has(fee) && !names.includes(fee) && (fees.get(fee).each_round || !paid.has(fee));
        names.push(...item.fees.filter(isDue), item.item);
      }
      for (const name of names) paid.add(name);
      const hasPrice = (item) => costOf([item.item, ...item.fees.filter((fee) => names.includes(fee))]) > 0;
      return { names, round: kept.some((item) => item.uses_round && hasPrice(item)) ? ++rounds : null };
    });
  }

  get bought() {
    return this.bill.flatMap((charges) => charges.names);
  }

  get rounds() {
    return this.bill.filter((charges) => charges.round).length;
  }

  get usable() {
    return usable(this.values);
  }

  // The billed items whose condition fails, and an item for each free value that is not used.
  get withheld() {
    const used = this.usable;
    const isWasted = (item) => isRefuted(item, this.values, used) && !item.columns.every((column) => used.has(column));
    const unused = [...this.free.keys()].filter((column) => !used.has(column));
    return [...new Set([...this.billed.filter(isWasted), ...unused.map((column) => sourcesOf(column)[0])])];
  }

  get pending() {
    const { billed, withheld } = this;
    const isOwn = (column) => !this.free.has(column) && billed.filter((item) => item.columns.includes(column)).length === 1;
    const hasResult = ({ columns }) => (columns.some(isOwn) ? columns.filter(isOwn) : columns).some((column) => this.values.has(column));
    return billed.filter((item) => !hasResult(item) && !withheld.includes(item));
  }

  // The one-time fees that count as paid, though the case was not charged for them.
  get waived() {
    const columns = [...this.free].filter(([, withFees]) => withFees).map(([column]) => column);
    const isBehind = (fee) => columns.some((column) => sourcesOf(column).every((item) => item.fees.includes(fee)));
    return new Set(protocol.fees.filter((fee) => !fee.each_round && isBehind(fee.item)).map((fee) => fee.item));
  }

  // The fees that are still to be paid for a round of these items.
  feesWith(list) {
    const paid = [...this.bought, ...this.waived];
    return [...new Set(list.flatMap((item) => item.fees))].filter((fee) => fees.get(fee).each_round || !paid.includes(fee));
  }

  // Events

  order(names) {
    const { billed } = this;
    const added = [...new Set(names)].filter((name) => !billed.includes(items.get(name)));
    this.takeOut(added);
    if (added.length > 0) this.orders.push({ names: added, covered: this.waived });
  }

  // A result has come for these items. One that had been given up goes back into its own round.
  orderLate(names) {
    this.unavailable = this.unavailable.filter((name) => !names.includes(name));
    this.order(names);
  }

  takeOut(names) {
    for (const order of this.orders) order.names = order.names.filter((name) => !names.includes(name));
    this.unavailable = this.unavailable.filter((name) => !names.includes(name));
  }

  answer(given) {
    const columns = this.enter(given);
    for (const column of columns) this.free.delete(column);
    const { billed } = this;
    const unpaid = columns.filter((column) => !columnsOf(billed).has(column));
    const late = this.ordered.map((name) => items.get(name)).filter((item) => item.columns.some((column) => unpaid.includes(column)));
    const more = cheapestCover(unpaid, [...billed, ...late], this.unavailable);
    this.orderLate([...late, ...more].map((item) => item.item));
  }

  // Take in values, and return the columns that they answer. An empty one takes a value back.
  enter(given) {
    for (const [column, written] of Object.entries(given)) {
      const value = readAnswer(column, written);
      if (this.values.has(column) && (value === null || value !== this.values.get(column))) this.confirmed.delete(column);
      if (value === undefined) this.forget(column);
      else this.values.set(column, value);
      this.written.set(column, written);
    }
    return protocol.columns.map(({ name }) => name).filter((name) => Object.hasOwn(given, name) && this.values.has(name));
  }

  // Of items that are no longer billed. A value stays if it is free, or a billed item reveals it.
  forgetResultsOf(names) {
    const kept = columnsOf(this.billed);
    for (const column of columnsOf(names.map((name) => items.get(name)))) {
      if (!kept.has(column) && !this.free.has(column)) this.forget(column);
    }
  }

  forget(column) {
    for (const container of [this.values, this.free, this.confirmed]) container.delete(column);
  }
}

// The cheapest further items that reveal those of `columns` that the items `had` do not. Among equal bills,
// fewer and earlier items win. One that is `unavailable` is used only for a column that has no other source.
function cheapestCover(columns, had, unavailable) {
  const priceOf = (chosen) => {
    const newFees = new Set(chosen.flatMap((item) => item.fees).filter((fee) => !had.some((item) => item.fees.includes(fee))));
    const tieBreak = chosen.reduce((sum, item) => sum + 1 + protocol.items.indexOf(item) / protocol.items.length, newFees.size * 2);
    return costOf([...chosen.map((item) => item.item), ...newFees]) + 1e-7 * tieBreak;
  };
  let best = null;
  const extend = (chosen) => {
    if (best && priceOf(chosen) >= priceOf(best)) return;
    const covered = columnsOf([...had, ...chosen]);
    const sources = sourcesOf(columns.find((column) => !covered.has(column)));
    const open = sources.filter((item) => !unavailable.includes(item.item));
    if (sources.length === 0) best = chosen;
    for (const item of open.length > 0 ? open : sources) extend([...chosen, item]);
  };
  extend([]);
  return protocol.items.filter((item) => best.includes(item));
}
