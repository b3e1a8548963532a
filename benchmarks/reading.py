"""For each table: the time to read it and a live case, and the held-out cases with a warning of far values.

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


def fastest(work):
    """The least CPU time of three runs, in seconds."""
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def measure(folder):
    path = folder / "train.csv"
    task = folder / "task.json"
    targets = [json.loads(task.read_text())["target"]] if task.exists() else []
    frame = read_table(path).drop(columns=targets)
    schema = TableSchema.infer(frame)
    warned = schema.unusual(schema.encode(folder / "test.csv").values).any(axis=1).mean()
    cases = frame.iloc[:LIVE_CASES, :LIVE_ANSWERS].to_dict("records")
    read = fastest(lambda: read_table(path))
    live = fastest(lambda: [schema.case(known) for known in cases]) / len(cases)
    print(f"{folder.name:12} {1e3 * read:8.0f} {1e6 * live:8.1f} {warned:8.2%}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"{'table':12} {'read ms':>8} {'live µs':>8} {'warned':>8}")
    for train in sorted(Path(sys.argv[1]).glob("*/train.csv")):
        measure(train.parent)
