"""How the time of each regular expression in the package grows with the length of its text.

    python benchmarks/patterns.py

Each pattern gets texts that repeat one or two characters after a short start. A growth of 4 for four times
the length is linear, and one of 16 is quadratic. A pattern that is listed must be tried on short text only.
"""

import ast
import importlib
import itertools
import pkgutil
import re
import time
from pathlib import Path

import askwise

STARTS = ["", "1", "a", "1 a", "1/1/11 ", "* ", "@attribute ", '"a"']
PIECES = [
    "1",
    " ",
    "a",
    ",",
    ".",
    '"',
    "'",
    "-",
    "\n",
    "1,",
    "1 ",
    "a ",
    ",11",
    " 111",
    "1.",
    '" ',
    "1=",
    "1:",
]
SEARCHING = {"search", "sub", "split", "findall", "finditer"}
SHORT = 500


def patterns_of(module):
    """Each pattern with its use, where the module calls it. One that is not called by name is matched."""
    tree = ast.parse(Path(module.__file__).read_text())
    called = set()
    for call in ast.walk(tree):
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)):
            continue
        owner = getattr(call.func.value, "id", "")
        method = "search" if call.func.attr in SEARCHING else "fullmatch"
        if isinstance(vars(module).get(owner), re.Pattern):
            called.add(owner)
            yield vars(module)[owner], method
        elif owner == "re" and call.func.attr != "compile" and isinstance(call.args[0], ast.Constant):
            yield re.compile(call.args[0].value), method
    for name, value in vars(module).items():
        members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
        if name not in called:
            yield from ((member, "fullmatch") for member in members if isinstance(member, re.Pattern))


def seconds(pattern, method, text):
    start = time.process_time()
    if method == "search":
        list(pattern.finditer(text))
    else:
        pattern.fullmatch(text)
    return time.process_time() - start


def worst_growth(pattern, method):
    """For the slowest text: the growth in time, the seconds that it takes, and its start."""
    texts = [start + piece * SHORT + "\0\n!" for start, piece in itertools.product(STARTS, PIECES)]
    short = max(texts, key=lambda text: min(seconds(pattern, method, text) for _ in range(2)))
    start, piece = list(itertools.product(STARTS, PIECES))[texts.index(short)]
    long = start + piece * 4 * SHORT + "\0\n!"
    before, after = (min(seconds(pattern, method, text) for _ in range(3)) for text in (short, long))
    return after / max(before, 1e-5), after, short[:14]


def main():
    count = 0
    for found in pkgutil.walk_packages(askwise.__path__, "askwise."):
        source = Path(found.module_finder.find_spec(found.name).origin).read_text()
        if not re.search("^import re$", source, re.MULTILINE):
            continue
        for pattern, method in set(patterns_of(importlib.import_module(found.name))):
            count += 1
            growth, taken, text = worst_growth(pattern, method)
            if growth > 9:
                print(
                    f"{found.name}: {pattern.pattern[:50]!r}: {growth:.0f} times, {taken:.3f} s on {text!r}"
                )
    print(f"{count} patterns were tried.")


if __name__ == "__main__":
    main()
