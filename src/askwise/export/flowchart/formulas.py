"""An ending's scores, written so that a person can work them out."""

from askwise._utils.arrays import Record
from askwise.export.flowchart.vocabulary import Line, Vocabulary, spelled

_GLUE = "\N{NO-BREAK SPACE}"


def score_lines(words: Vocabulary, target: Record, score: Record, known: set[str]) -> list[Line]:
    """`known` holds the columns that every case which comes this way has."""
    if target["classes"]:
        return _banded(words, target, score, known)
    limits = f"kept between {spelled(score['low'])} and {spelled(score['high'])}"
    return [
        Line(f"{target['name']} (± {spelled(score['std'])}, {limits}) is", "strong"),
        Line(spelled(score["constant"]) + _sum(words, score["terms"], known)),
    ]


def has_points(words: Vocabulary, score: Record) -> bool:
    """A score that only cuts one number or one test into bands is written without points."""
    terms = score["terms"]
    return len(words.targets) > 1 or len(terms) > 1 or "bands" not in score or "by_answer" in terms[0]


def score_range(score: Record) -> str:
    """What a score can predict, in a few words."""
    if "bands" in score:
        return " or ".join(dict.fromkeys(spelled(band["prediction"]) for band in score["bands"]))
    return f"{spelled(score['low'])} to {spelled(score['high'])}"


def _banded(words: Vocabulary, target: Record, score: Record, known: set[str]) -> list[Line]:
    name = target["name"]
    terms = score["terms"]
    answers = [words.answer(target, band) for band in score["bands"]]
    if not terms:
        return [Line(f"{name}: {answers[0]}", "strong")]
    cuts = [spelled(band["from"]) for band in score["bands"][1:]]
    spans = [f"below {cuts[0]}", *(f"from {cut}" for cut in cuts)]
    bands = ";\n".join(f"{span}: {answer}" for span, answer in zip(spans, answers, strict=True))
    if has_points(words, score):
        return [Line(f"Score:{_sum(words, terms, known)}"), Line(f"{name}, by score:\n{bands}", "strong")]
    [term] = terms
    if len(answers) > 2:
        return [Line(f"{name}, by {words.quantity(term['column'])}:\n{bands}", "strong")]
    failing, passing = answers
    cut = {"column": term["column"], "operator": ">=", "value": score["bands"][1]["from"]}
    condition = words.condition(term.get("test", cut))
    return [Line(f"{name},\nif {condition}: {passing};\notherwise: {failing}", "strong")]


def _sum(words: Vocabulary, terms: list[Record], known: set[str]) -> str:
    text = ""
    for term in terms:
        text += f"\n{_term(words, term)}"
        if term["column"] not in known:
            text += _GLUE + "{" + spelled(term["if_unknown"]) + "}"
    return text


def _term(words: Vocabulary, term: Record) -> str:
    column = term["column"]
    if "test" in term:
        return f"{_signed(term['points'])} if {words.condition(term['test'])}"
    if "by_answer" in term:
        lowest = spelled(words.columns[column]["categories"][0])
        return f"{_signed(term['by_answer'][1])} for each step of {words.label(column)} above {lowest}"
    return f"{_signed(term['per_unit'])} × {words.quantity(column)}"


def _signed(points: float) -> str:
    return ("−" if points < 0 else "+") + _GLUE + spelled(abs(points))
