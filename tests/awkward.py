"""A table with every type of column, every rule of a catalog, and names that could break out of code."""

import numpy as np
import pandas as pd

QUOTED = 'it\'s "quoted"; DROP TABLE cases; --'
MARKUP = "</script><img src=x onerror=alert(1)>"
CLASSES = ["it's low", "</text>中", "high\\"]
KINDS = ["o'clock", "Ελλάδα", "<b>", "__proto__"]
STEPS = ["Never", "Rarely", "Sometimes", "Often"]

PRICES = pd.DataFrame(
    [
        {"item": "smoker", "cost": 1, "question": "Do you smoke?", "always": "yes"},
        {"item": "cigarettes", "cost": 1, "only_if": "smoker == yes", "question": "How many a day?"},
        {"item": "draw", "cost": 2, "each_round": "yes"},
        {"item": "体温", "cost": 1, "requires": "draw"},
        {"item": "sugar", "cost": 1, "requires": "draw"},
        {"item": "panel", "cost": 1.5, "columns": "sugar|__proto__", "requires": "draw"},
        {"item": "biopsy", "cost": 2, "requires": "体温"},
        {"item": QUOTED, "cost": 1},
        {"item": MARKUP, "cost": 1, "question": f"{MARKUP} How often do you sleep badly?"},
        *({"item": name, "cost": 1} for name in ("visit", "woke", "walk")),
    ]
)
CODEBOOK = [
    {"column": "体温", "unit": "°C", "range": "30..45", "missing": "-99"},
    {"column": "sugar", "missing": "900..999"},
    {"column": MARKUP, "choices": "|".join(f"{code}={step}" for code, step in enumerate(STEPS, 1))},
]


def awkward(rows, seed=0, empty=0.0):
    """Cases, a class and a number. Every column matters to both."""
    rng = np.random.default_rng(seed)
    smoker = rng.random(rows) < 0.5
    cigarettes = rng.integers(1, 30, rows)
    kind, step = rng.integers(4, size=(2, rows))
    day, minute, second = rng.integers([[1500], [24 * 60], [200_000]], size=(3, rows))
    temperature, sugar, other, biopsy = rng.normal(size=(4, rows)).round(1)
    X = pd.DataFrame(
        {
            "smoker": smoker,
            "cigarettes": np.where(smoker, cigarettes, np.nan),
            "体温": (37 + temperature).round(1),
            "sugar": (100 + 10 * sugar).round(),
            "__proto__": other,
            "biopsy": biopsy,
            QUOTED: np.array(KINDS)[kind],
            MARKUP: np.array(STEPS)[step],
            "visit": (np.datetime64("2020-01-01") + day).astype(str),
            "woke": [f"{each // 60:02}:{each % 60:02}" for each in minute],
            "walk": [f"{each // 3600}:{each // 60 % 60:02}:{each % 60:02}" for each in second],
        }
    )
    by_time = (day > 700) + 1.0 * (minute > 600) + 2.0 * (second > 90_000)
    by_kind = np.where(kind < 2, 2 * biopsy, -2 * sugar + other)
    risk = smoker * cigarettes / 10 + temperature + 0.7 * step + 1.5 * by_time + by_kind
    number = pd.Series(10 * risk + rng.normal(size=rows), name="risk's")
    classes = pd.Series(np.array(CLASSES)[np.digitize(number, [30, 65])], name='the "class"')
    return X.mask(rng.random(X.shape) < empty), classes, number
