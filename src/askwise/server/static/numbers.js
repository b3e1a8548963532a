// Numbers as people type them: "12,5", "1 250", "140 mm Hg", "<0.01".
//
// A field of type="number" would drop the comma from "12,5" without a word, so all fields take text.

const PARTS_IN_ORDER = [
  /^(?<limit>[<>]=?|[≤≥])?\s*/,
  /(?<sign>[-+−]?)/,
  /(?<digits>[\d.,]+(?:[ ']\d{3}[\d.,]*)*)/,
  /(?<exponent>[eE][-+]?\d{1,2})?/,
  /(?<rest>.*)$/,
];
const PARTS = new RegExp(PARTS_IN_ORDER.map((part) => part.source).join(""));
const UNIT = /^[\p{L}%°$€£/]/u;

// The two ways to write digits: with a decimal point, and with a decimal comma. Each may group thousands.
const WITH_POINT = /^(\d+|[1-9]\d{0,2}([, ']\d{3})+|(?=\.\d))(\.\d*)?$/;
const WITH_COMMA = /^(\d+|[1-9]\d{0,2}([. ']\d{3})+|(?=,\d))(,\d+)?$/;

// What `text` holds: {value, limit, unit}, or {error} with a sentence that says what is wrong.
export function readNumber(text) {
  const notANumber = { error: `“${text}” is not a number.` };
  const parts = PARTS.exec(text.normalize("NFKC").trim())?.groups;
  const unit = parts?.rest.trim();
  if (!parts || (unit && !UNIT.test(unit)) || /\s\d/.test(unit)) return notANumber;

  const sign = parts.sign.replace("−", "-");
  const valueOf = (digits) => Number(sign + digits + (parts.exponent ?? ""));
  const withoutCommas = parts.digits.replace(/[, ']/g, "");
  const withoutPoints = parts.digits.replace(/[. ']/g, "");
  const byPoint = WITH_POINT.test(parts.digits) ? valueOf(withoutCommas) : null;
  const byComma = WITH_COMMA.test(parts.digits) ? valueOf(withoutPoints.replace(",", ".")) : null;
  if (byPoint === null && byComma === null) return notANumber;
  // The page writes numbers with a decimal point, so "1.250" is not ambiguous, but "1,250" is.
  if (byPoint !== null && byComma !== null && parts.digits.includes(",")) {
    return { error: `“${text}” could be ${byComma} or ${byPoint}. Type one of these.` };
  }
  return { value: byPoint ?? byComma, limit: parts.limit, unit };
}
