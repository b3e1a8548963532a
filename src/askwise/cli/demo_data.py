"""Real cases to try askwise on: the Wisconsin breast cancer table that ships with scikit-learn.

It is the work of Wolberg, Mangasarian and Street (UCI, CC BY 4.0). The prices are illustrative.
"""

import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

TARGET = "diagnosis"
_SHAPE_COSTS = {
    "radius": 4,
    "perimeter": 5,
    "area": 5,
    "texture": 3,
    "smoothness": 6,
    "compactness": 6,
    "concavity": 8,
    "concave_points": 8,
    "symmetry": 4,
    "fractal_dimension": 7,
}


def cases() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Past cases to learn from, and new ones that are held out."""
    source = load_breast_cancer(as_frame=True)
    table = source.data.rename(columns=lambda name: name.replace(" ", "_"))
    table[TARGET] = source.target_names[source.target]
    past, new = train_test_split(table, test_size=0.35, random_state=0, stratify=table[TARGET])
    return past.reset_index(drop=True), new.reset_index(drop=True)


def prices() -> pd.DataFrame:
    """An invented price list: a mean is cheapest, and the worst of many nuclei costs double."""
    kinds = [
        ("mean_{}", "Mean {}", 1.0),
        ("{}_error", "Standard error of {}", 1.5),
        ("worst_{}", "Worst {}", 2.0),
    ]
    rows = [
        (name.format(shape), cost * factor, question.format(shape.replace("_", " ")) + " of the nuclei")
        for name, question, factor in kinds
        for shape, cost in _SHAPE_COSTS.items()
    ]
    return pd.DataFrame(rows, columns=["item", "cost", "question"])
