"""Models and helpers that the tests of reports share."""

import functools
import json

from problems import CLINIC_PRICES, clinic, switch
from screening import Screening

import askwise

X, DISEASE, SEVERITY = clinic(200, seed=1, empty=0.05)
SCREENING = Screening([0.6, 0.4], [[0.3, 0.2, 0.1, 0.05], [0.75, 0.8, 0.9, 0.95]], [1, 2, 4, 8])


@functools.cache
def tree(numeric=False, baseline=True):
    past, disease, severity = clinic(600)
    kind = askwise.Regressor if numeric else askwise.Classifier
    model = kind(CLINIC_PRICES, "tree", effort=0.05, baseline=baseline)
    return model.fit(past, severity if numeric else disease)


@functools.cache
def switch_model():
    return askwise.Classifier(method="tree", effort=0.1).fit(*switch(1000))


def facts_of(model, *data, **options):
    return json.loads(json.dumps(model.evaluate(*data, **options).to_dict(), allow_nan=False))


def log_of(model, cases, **policy):
    """`cases` with only the columns that the policy bought."""
    items = model.replay(cases, **policy)["items"]
    return cases.where(items.str.get_dummies().reindex(columns=cases.columns, fill_value=0) > 0)
