// The exported page: the served page's interview, with the protocol as its backend.

import description from "./description.js";
import { startInterview } from "./interview.js";
import { feesOf, indexed } from "./model.js";
import { advise, protocol } from "./protocol.js";
import { Refusal } from "./refusal.js";

const model = indexed(description);
const costOf = (name) => model.items.get(name).cost;
const totalOf = (names) => names.reduce((total, name) => total + costOf(name), 0);
const usesRound = (name) => protocol.items.find((item) => item.item === name).uses_round;
const inRounds = description.policy.rounds != null || description.policy.per_round != null;
const isDueEachRound = (name) => protocol.fees.some((fee) => fee.item === name && fee.each_round);

startInterview({ describe: async () => description, advise: async (request) => adviceFor(request), fixedPolicy: true });

function adviceFor({ known, bought = [], tried = [], unavailable = [], free = [], round = 0 }) {
  const missing = [...tried, ...unavailable];
  const advice = checkedAdvice(known, missing, bought);
  const receipt = receiptOf(withCover(bought, known, free), free);
  const feesDue = (item) => feesOf(model, item).filter((fee) => isDueEachRound(fee) || ![...receipt, ...free].includes(fee));
  const offerOf = (item) => ({ item, gain: 1, score: 1, cost: totalOf([item, ...feesDue(item)]) });
  const voided = `The guarantee no longer applies to this case, because ${missing.join(", ")} could not be had.`;
  return {
    ...advice,
    bought: receipt,
    spent: Number(totalOf(receipt).toPrecision(12)),
    fees: [...new Set(advice.items.flatMap(feesDue))],
    ranking: advice.items.map(offerOf),
    next_round: inRounds ? round + Number(advice.items.some(usesRound)) : undefined,
    guarantee: protocol.guarantee ? (missing.length > 0 ? voided : protocol.guarantee) : undefined,
  };
}

function checkedAdvice(known, missing, bought) {
  try {
    return advise(known, missing, bought);
  } catch (error) {
    throw error.column === undefined ? error : new Refusal(error.message, 422, ["known", error.column]);
  }
}

// `bought`, and the cheapest item for each known column that none of them reveals and that is not `free`.
function withCover(bought, known, free) {
  const names = [...bought];
  const reveals = (name, column) => model.items.get(name).columns.includes(column);
  for (const column of Object.keys(known)) {
    if (free.includes(column) || names.some((name) => reveals(name, column))) continue;
    const sources = description.items.map((item) => item.item).filter((name) => reveals(name, column));
    names.push(sources.sort((a, b) => costOf(a) - costOf(b))[0]);
  }
  return names;
}

// `names`, with the fees that they do not list. Without rounds, each item is a round of its own.
function receiptOf(names, free) {
  const receipt = [];
  for (const name of names) {
    const isDue = (fee) => (isDueEachRound(fee) && !inRounds) || ![...names, ...receipt, ...free].includes(fee);
    receipt.push(...feesOf(model, name).filter(isDue), name);
  }
  return receipt;
}
