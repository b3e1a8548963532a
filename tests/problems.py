"""Small tables whose truth is known."""

import numpy as np
import pandas as pd

from askwise.models import method_named, method_names

TABLE_METHODS = [name for name in method_names() if not method_named(name).takes_patches]
CLINIC_PRICES = pd.DataFrame(
    [
        ("age", 0, "", "", "Age in years"),
        ("smoker", 1, "", "", "Do you smoke?"),
        ("pain", 1, "", "", "Type of pain"),
        ("blood_draw", 2.10, "", "", ""),
        ("cholesterol", 5.17, "", "blood_draw", "Serum cholesterol (mg/dl)"),
        ("sugar", 3.10, "", "blood_draw", "Fasting sugar"),
        ("lipid_panel", 9.00, "cholesterol|hdl", "blood_draw", ""),
        ("ultrasound", 20, "", "", ""),
        ("biopsy", 40, "", "ultrasound", ""),
    ],
    columns=["item", "cost", "columns", "requires", "question"],
)


def clinic(rows, seed=0, empty=0.0):
    """Cases with every kind of column and item, a class and a number to predict."""
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=rows)

    def near(noise):
        return risk + noise * rng.normal(size=rows)

    X = pd.DataFrame(
        {
            "age": (55 + 6 * near(2)).round(),
            "smoker": near(2) > 0,
            "pain": np.array(["none", "dull", "sharp"])[np.digitize(near(1), [-0.5, 0.5])],
            "cholesterol": (220 + 30 * near(1)).round(),
            "sugar": (100 + 10 * near(1.2)).round(1),
            "hdl": (50 - 5 * near(1)).round(),
            "ultrasound": near(0.8).round(2),
            "biopsy": near(0.2).round(2),
        }
    )
    if empty:
        X = X.mask(rng.random(X.shape) < empty)
    severity = pd.Series(50 + 10 * near(0.2), name="severity")
    return X, pd.Series(np.where(severity > 50, "yes", "no"), name="disease"), severity


def switch(rows, seed=0):
    """y is b if a, and c otherwise."""
    bits = np.random.default_rng(seed).random((rows, 3)) < [0.5, 0.8, 0.2]
    X = pd.DataFrame(bits.astype(int), columns=["a", "b", "c"])
    return X, np.where(X.a, X.b, X.c)


def answers(row, names):
    """The cells of `row` under `names` that are not empty."""
    return {name: row[name] for name in names if not pd.isna(row[name])}


def switchboard(rows, seed=0):
    """The switch tells nothing about the class. It names the one of five lines that does."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    switch = rng.integers(5, size=rows)
    lines = rng.normal(size=(rows, 5))
    lines[np.arange(rows), switch] = 2 * y - 1 + 0.3 * rng.normal(size=rows)
    return pd.DataFrame(lines).add_prefix("line").assign(switch=np.array(list("abcde"))[switch]), y
