"""What must hold for any catalog, table and policy, checked against plain sums over names."""

import numpy as np
import pandas as pd
import pytest

import askwise

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::askwise.AskwiseWarning")]
COLUMNS = list("abcdef")


def random_catalog(rng):
    """Fees, overlapping panels, chains of prerequisites and free items."""
    entries = {"fee0": ([], []), "fee1": ([], ["fee0"] if rng.random() < 0.5 else [])}
    revealed = [[column] for column in COLUMNS] + [list(rng.choice(COLUMNS, 2, replace=False)) for _ in "12"]
    for number, columns in enumerate(revealed):
        requires = [name for name in entries if rng.random() < 0.15] + [f"fee{number}"] * (number < 2)
        entries[f"item{number}"] = columns, sorted(set(requires))
    costs = rng.choice([0, 0.1, 0.2, 1, 2.35, 7], len(entries))
    return {name: (cost, *entry) for (name, entry), cost in zip(entries.items(), costs, strict=True)}


def random_table(rng, rows):
    signal = rng.normal(size=rows)
    X = pd.DataFrame({column: signal + rng.normal(size=rows) * rng.uniform(0.5, 2) for column in COLUMNS})
    X["b"], X["c"] = X["b"] > 0, np.where(X["c"] > 0, "high", "low")
    return X.mask(rng.random(X.shape) < rng.choice([0, 0.25])), signal


def random_policy(rng, numeric):
    choices = {
        "budget": rng.choice([0, 0.3, 2.45, 9, 15]),
        "min_gain": rng.choice([0, 0.002, 0.05]),
        "order": str(rng.choice(["static", "random"])),
        "max_std" if numeric else "confidence": rng.uniform(0.65, 0.85)
        if numeric
        else rng.uniform(0.7, 0.95),
    }
    return {name: value for name, value in choices.items() if rng.random() < 0.5}


def random_rules(rng, entries):
    """Conditions on the yes-or-no column, compulsory items, delays and fees for each round."""
    rules = {name: {"delay": rng.choice([None, 0, 2, 5])} for name in entries if name.startswith("item")}
    for name in ("item3", "item4", "item5"):
        rules[name]["only_if"] = rng.choice(["", "", "b == true"])
        rules[name]["always"] = rng.random() < 0.2
    return rules | {name: {"each_round": rng.random() < 0.5} for name in ("fee0", "fee1")}


def rows_of(entries):
    return [
        {"item": name, "cost": cost, "columns": "|".join(columns), "requires": "|".join(requires)}
        for name, (cost, columns, requires) in entries.items()
    ]


@pytest.mark.parametrize("seed", range(8))
def test_rounds_and_rules_hold_together_live_and_in_replay(seed):
    rng = np.random.default_rng(seed)
    entries = random_catalog(rng)
    rules = random_rules(rng, entries)
    X, signal = random_table(rng, 80)
    catalog = [row | rules[row["item"]] for row in rows_of(entries)]
    model = askwise.Classifier(catalog, "tree", baseline=False).fit(X, signal > 0)
    compulsory = {name for name, rule in rules.items() if rule.get("always")}
    for name in reversed(entries):
        compulsory |= set(entries[name][2]) if name in compulsory else set()
    for _ in range(6):
        limits = {"rounds": rng.integers(1, 4), "per_round": rng.integers(1, 5), "min_items": 3}
        policy = random_policy(rng, False) | {name: n for name, n in limits.items() if rng.random() < 0.6}
        for number, result in model.replay(X[:4], **policy).iterrows():
            row = X.loc[number]
            bought = [name for name in result["items"].split("|") if name]
            assert result["cost"] == pytest.approx(sum(entries[name][0] for name in bought))
            chosen = [name for name in bought if name.startswith("item") and name not in compulsory]
            paid = [name for name in chosen if entries[name][0] > 0]
            if result["cost"] > policy.get("budget", np.inf):
                assert not paid, "Only compulsory items may take a bill past the budget."
            if result.get("rounds", 0) > policy.get("rounds", np.inf):
                forced = [name for name in bought if name in compulsory and name.startswith("item")]
                assert result["rounds"] <= policy["rounds"] + len(forced)
            for place, name in enumerate(bought):
                assert set(entries[name][2]) <= set(bought[:place])
                assert bought.count(name) == 1 or rules[name]["each_round"]
                if rules[name].get("only_if"):
                    assert row["b"] == 1 and any("b" in entries[other][1] for other in bought[:place])

            def fetch(item, row=row):
                return row[entries[item][1]].dropna().to_dict() or None

            live = model.acquire(fetch, seed=number, **policy)
            assert (live.bought, live.spent, live.stop) == (bought, result["cost"], result["stop"])
            assert live.next_round == result.get("rounds")


@pytest.mark.parametrize("seed", range(12))
def test_replay_keeps_the_rules_and_agrees_with_a_live_case(seed):
    rng, numeric = np.random.default_rng(seed), seed % 2 == 1
    entries, (X, signal) = random_catalog(rng), random_table(rng, 150)
    catalog = rows_of(entries)
    kind, method = askwise.Regressor if numeric else askwise.Classifier, ("auto", "dime", "panel")[seed % 3]
    model = kind(catalog, method, effort=0.02, baseline=False).fit(X, signal if numeric else signal > 0)
    for _ in range(5):
        policy = random_policy(rng, numeric)
        for number, result in model.replay(X[:5], **policy).iterrows():
            row, bought = X.loc[number], [name for name in result["items"].split("|") if name]
            assert len(set(bought)) == len(bought)
            assert result["cost"] == pytest.approx(sum(entries[name][0] for name in bought))
            assert result["cost"] <= policy.get("budget", np.inf)
            for place, name in enumerate(bought):
                assert set(entries[name][2]) <= set(bought[:place])
                assert name.startswith("fee") or row[entries[name][1]].notna().any()

            def fetch(item, row=row):
                return row[entries[item][1]].dropna().to_dict() or None

            live = model.acquire(fetch, seed=number, **policy)
            assert (live.bought, live.spent, live.stop) == (bought, result["cost"], result["stop"])
            known = {column: row[column] for name in bought for column in entries[name][1]}
            assert model.advise(known, bought=bought).prediction == pytest.approx(
                result["prediction"], abs=1e-5
            )
