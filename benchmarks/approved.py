"""Keeping an approved model, stakes and reasons.

    python benchmarks/approved.py DATA agreement [TABLE ...]
    python benchmarks/approved.py DATA stakes

The approved model is LightGBM on all columns. The rival asks in the order of its importances, estimates its
logit by boosting after each item, and stops once that is enough deviations from zero. Each side's threshold
is the cheapest that reaches 99% agreement on the test rows. An empty cell is not billed on either side.
"""

import argparse
import time

import lightgbm
import numpy as np
import pandas as pd
from tables import Table, record

import askwise
from askwise.policy.paths import Paths

AGREEMENT = 0.99
MOST_ROWS = 4000
CREDIT_PRICES = {"Amount": 0, "Time": 0, "Price": 0, "Age": 0, "Marital": 1, "Home": 2, "Expenses": 3}
CREDIT_PRICES |= {"Job": 8, "Seniority": 8, "Income": 15, "Assets": 20, "Debt": 20, "Records": 25}
LOSSES = {"bad": 0.6, "good": 0.1}


def boosting(kind):
    return kind(n_estimators=200, learning_rate=0.05, verbose=-1, n_jobs=1, importance_type="gain")


def rows_of(table, on_validation):
    """The complete rows where there are enough of them, with text as categories."""
    X = pd.concat([table.X, table.X_test], keys=["train", "test"])
    X = X.rename(columns=lambda name: name.replace("[", "bracket"))  # LightGBM refuses that character.
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    y = pd.concat([table.y, table.y_test], keys=["train", "test"])
    if X.notna().all(axis=1).mean() > 0.5:
        X = X.dropna()
    train, test = (X.loc[part].sample(frac=1, random_state=0) for part in ("train", "test"))
    if on_validation:
        train, test = train[len(train) // 4 :], train[: len(train) // 4]
    return train[:MOST_ROWS], y["train"][train.index[:MOST_ROWS]], test[:MOST_ROWS]


def least_cost(sureness, is_same, spent):
    """The least mean cost that reaches the agreement. The arrays are (cases, states)."""
    cases = np.arange(len(spent))
    sureness = np.c_[sureness[:, :-1], np.full(len(spent), np.inf)]
    for threshold in np.r_[np.quantile(sureness[:, :-1], np.linspace(0, 1, 2000), method="lower"), np.inf]:
        ends = (sureness >= threshold).argmax(axis=1)
        if is_same[cases, ends].mean() >= AGREEMENT:
            return float(spent[cases, ends].mean())
    raise AssertionError("With everything known the agreement must be exact.")


def rival(approved, X, test):
    order = X.columns[np.argsort(-approved.feature_importances_)]
    logit, truth = (approved.predict(rows, raw_score=True) for rows in (X, test))
    cut = len(X) * 4 // 5
    means, deviations = [], []
    for count in range(1, len(order)):
        columns = order[:count]
        early = boosting(lightgbm.LGBMRegressor).fit(X[columns][:cut], logit[:cut])
        deviations.append(np.std(early.predict(X[columns][cut:]) - logit[cut:]))
        means.append(boosting(lightgbm.LGBMRegressor).fit(X[columns], logit).predict(test[columns]))
    means = np.column_stack([*means, truth])
    spent = test[order].notna().cumsum(axis=1).to_numpy()
    return least_cost(np.abs(means) / [*deviations, 1], (means > 0) == (truth > 0)[:, None], spent)


def agreement(data, name, on_validation, **settings):
    X, y, test = rows_of(Table.read(data, name), on_validation)
    approved = boosting(lightgbm.LGBMClassifier).fit(X, y)
    start = time.process_time()
    fitted = askwise.Classifier(predictor=approved, baseline=False, **settings).fit(X).fitted_
    seconds = time.process_time() - start
    paths = Paths.of(fitted.advisor, [fitted.cases(test)], fitted.policy({"min_gain": 0}))
    is_same = fitted.task.decode(paths.prediction.argmax(axis=2)) == approved.predict(test)[:, None]
    costs = {
        "confidence": least_cost(paths.prediction.max(axis=2), is_same, paths.spent),
        "mean_cost": least_cost(-paths.priority(fitted.stopping.curve.rule), is_same, paths.spent),
        "rival": rival(approved, X, test),
    }
    ratios = {f"ratio_{rule}": round(costs[rule] / costs["rival"], 3) for rule in ("confidence", "mean_cost")}
    record(
        "approved", table=name, columns=X.shape[1], fit_seconds=round(seconds), **costs, **ratios, **settings
    )


def stakes(data):
    """Tests plus mistakes for a loan, with each loan's own stake and with the best single one."""
    table = Table.read(data, "credit")
    known = table.X_test["Amount"].notna()
    X, y = table.X_test[known], table.y_test[known]
    model = askwise.Classifier(CREDIT_PRICES, baseline=False).fit(table.X, table.y)

    def total(**policy):
        replayed = model.replay(X, error_costs=LOSSES, **policy)
        mistakes = (replayed["prediction"] != y) * y.map(LOSSES) * X["Amount"]
        return round(float((replayed["cost"] + mistakes).mean()), 2)

    single = {float(stake): total(stake=stake) for stake in np.geomspace(250, 4000, 9).round()}
    totals = {"everything": total(min_items=len(CREDIT_PRICES)), "nothing": total(stake=0)}
    record(
        "stakes", own_stake=total(stake="Amount"), best_single=min(single.values()), **totals, single=single
    )

    case = X.dropna().iloc[0, :10].to_dict()
    seconds = []
    for _ in range(20):
        start = time.process_time()
        model.advise(case, explain=True)
        seconds.append(time.process_time() - start)
    record("reasons", items=len(case), milliseconds=round(1000 * np.median(seconds), 1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("part", choices=["agreement", "stakes"])
    parser.add_argument("tables", nargs="*", default=["credit", "adult", "spambase", "support"])
    parser.add_argument(
        "--validation", action="store_true", help="Measure on a quarter of the training rows."
    )
    arguments = parser.parse_args()
    if arguments.part == "stakes":
        stakes(arguments.data)
    for name in arguments.tables if arguments.part == "agreement" else ():
        agreement(arguments.data, name, arguments.validation)
