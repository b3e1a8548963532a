"""For each table: the time to read it and a live case, and the share of test cases that hold a far value.

That share is given again for models of only a few training rows, as the mean of three samples.

python benchmarks/reading.py DATA
"""

import json
import sys
import time
import warnings
from pathlib import Path

from askwise.data.tables import read_table
from askwise.schema.table import TableSchema

LIVE_CASES = 200
LIVE_ANSWERS = 10
FEW_ROWS = (300, 60)


def fastest(work):
    """The least CPU time of three runs, in seconds."""
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def far_share(train, test):
    schema = TableSchema.infer(train)
    return schema.unusual(schema.encode(test).values).any(axis=1).mean()


def measure(folder):
    path = folder / "train.csv"
    task = folder / "task.json"
    targets = [json.loads(task.read_text())["target"]] if task.exists() else []
    frame = read_table(path).drop(columns=targets)
    schema = TableSchema.infer(frame)
    test = read_table(folder / "test.csv")
    far = [far_share(frame, test)]
    for rows in FEW_ROWS:
        samples = (frame.sample(min(rows, len(frame)), random_state=seed) for seed in range(3))
        far.append(sum(far_share(sample, test) for sample in samples) / 3)
    cases = frame.iloc[:LIVE_CASES, :LIVE_ANSWERS].to_dict("records")
    read = fastest(lambda: read_table(path))
    live = fastest(lambda: [schema.case(known) for known in cases]) / len(cases)
    print(f"{folder.name:12} {1e3 * read:8.0f} {1e6 * live:8.1f}", *(f"{share:8.2%}" for share in far))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"{'table':12} {'read ms':>8} {'live µs':>8} {'far':>8}", *(f"of {rows:>5}" for rows in FEW_ROWS))
    for train in sorted(Path(sys.argv[1]).glob("*/train.csv")):
        measure(train.parent)
