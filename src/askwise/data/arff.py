"""Tables in Weka's ARFF format."""

import re
from pathlib import Path

import pandas as pd

from askwise._utils import limits
from askwise.data.delimited import open_text
from askwise.data.reading import Reading
from askwise.errors import AskwiseError

SUFFIXES = (".arff",)
_DATE_ATTRIBUTE = re.compile(r"""^(@attribute\s+(?:'[^'\n]*'|"[^"\n]*"|\S+)\s+)date\b.*""", re.I | re.M)


def read(path: Path, reading: Reading) -> pd.DataFrame:
    import arff  # This is liac-arff. SciPy's reader takes neither text nor sparse rows.

    with open_text(path, reading.encoding) as lines:
        head, *data = re.split(r"(?im)^(?=@data)", "".join(lines), maxsplit=1)
    limits.check_columns(len(re.findall(r"(?im)^\s*@attribute", head)), path)
    try:
        # The library has no dates, so they are read as text, as a CSV's are. It wants spaces, not tabs.
        found = arff.loads("".join([_DATE_ATTRIBUTE.sub(r"\1string", head.replace("\t", " ")), *data]))
    except arff.ArffException as error:
        raise AskwiseError(f"Cannot read {path} as ARFF: {error}") from error
    frame = pd.DataFrame(found["data"], columns=[name for name, _ in found["attributes"]])
    for name, kind in found["attributes"]:
        if isinstance(kind, list):
            frame[name] = frame[name].astype("category")
    return frame
