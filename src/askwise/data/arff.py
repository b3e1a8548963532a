"""Tables in Weka's ARFF format."""

import re
from pathlib import Path

import pandas as pd

from askwise.data.dialect import encoding_of
from askwise.data.reading import Reading
from askwise.errors import AskwiseError

SUFFIXES = (".arff",)
_DATE_ATTRIBUTE = re.compile(r"""^(@attribute\s+(?:'[^'\n]*'|"[^"\n]*"|\S+)\s+)date\b.*""", re.I | re.M)


def read(path: Path, reading: Reading) -> pd.DataFrame:
    # This is the liac-arff that scikit-learn ships. SciPy's reader takes neither text nor sparse rows.
    from sklearn.externals import _arff

    content = path.read_bytes()
    try:
        text = content.decode(reading.encoding or encoding_of(content, path)).removeprefix("\ufeff")
        # The library has no dates, so they are read as text, as a CSV's are. It wants spaces, not tabs.
        head, *data = re.split(r"(?im)^(?=@data)", text.replace("\r\n", "\n"), maxsplit=1)
        found = _arff.loads("".join([_DATE_ATTRIBUTE.sub(r"\1string", head.replace("\t", " ")), *data]))
    except (_arff.ArffException, UnicodeError) as error:
        raise AskwiseError(f"Cannot read {path} as ARFF: {error}") from error
    frame = pd.DataFrame(found["data"], columns=[name for name, _ in found["attributes"]])
    for name, kind in found["attributes"]:
        if isinstance(kind, list):
            frame[name] = frame[name].astype("category")
    return frame
