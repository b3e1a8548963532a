"""The reasons why a case ends. Every surface takes their names and their wording from here."""

REASONS = {
    "confident": "the prediction is sure enough",
    "no_gain": "nothing more is worth its price",
    "exhausted": "nothing is left to ask",
    "budget": "nothing more fits the budget",
    "rounds": "the last round is done",
    "check": "a value is far outside what training saw, and must be checked",
    "pending": "a result that it needs is still to come",
}
"""Each completes "The case stopped because ..."."""

STOPS = tuple(REASONS)
CONFIDENT, NO_GAIN, EXHAUSTED, BUDGET, ROUNDS, CHECK, PENDING = range(len(STOPS))
GOING = -1
"""In an array of positions in `STOPS`, a case that has not ended."""
