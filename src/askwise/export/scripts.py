"""A protocol as a JavaScript module, and as one HTML file that holds the served page's interview."""

import base64
import hashlib
import html
import json
import re
from pathlib import Path

from askwise._output.description import describe
from askwise._store.fitted import Fitted
from askwise._utils.arrays import Record
from askwise.export.document import document_of
from askwise.policy.stops import REASONS

_OWN_FILES = Path(__file__).parent / "static"
_PAGE_FILES = Path(__file__).parents[1] / "server" / "static"
"""They are read by path, since importing the server would need its extra."""
_IMPORT = re.compile(r'^(import .*|\}) from "\./([\w-]+\.js)";$', re.MULTILINE)


def as_module(document: Record) -> str:
    return (
        (f"// {document['approximation']}\n" if document["approximation"] else "")
        + f"// The askwise protocol {document['model_id']}. It needs no other file. Use it as:\n"
        '//   import { advise } from "./this-file.js";\n\n'
        f"export const protocol = {_as_expression(document)};\n\n{_read(_OWN_FILES / 'protocol.js')}"
    )


def as_page(fitted: Fitted) -> str:
    """Every script, style and picture is a data address, and the page's policy allows no other."""
    document = document_of(fitted, for_a_bill=True)
    generated = {
        "protocol.js": as_module(document),
        "description.js": f"export default {_as_expression(_description(fitted, document))};\n",
    } | {name: _read(_OWN_FILES / name) for name in ("offline.js", "backend.js", "account.js")}
    modules = _with_imports("offline.js", generated)
    addresses = {name: _data_address(source, "text/javascript") for name, source in modules.items()}
    entry = addresses.pop("offline.js")
    import_map = json.dumps({"imports": addresses})
    digest = base64.b64encode(hashlib.sha256(import_map.encode()).digest()).decode()
    security = f"default-src 'none'; script-src data: 'sha256-{digest}'; style-src data:; img-src data:"
    head = (
        f'<meta http-equiv="Content-Security-Policy" content="{security}">\n'
        f'    <meta name="askwise-model-id" content="{document["model_id"]}">\n'
        f'    <script type="importmap">{import_map}</script>\n    <title>'
    )
    replacements = {
        "<title>": head,
        "static/main.js": entry,
        "static/style.css": _data_address(_read(_PAGE_FILES / "style.css"), "text/css"),
        "static/icon.svg": _data_address(_read(_PAGE_FILES / "icon.svg"), "image/svg+xml"),
    }
    if document["approximation"]:
        replacements["<main>"] = f'<main>\n      <p class="card">{html.escape(document["approximation"])}</p>'
    page = _read(_PAGE_FILES / "index.html")
    for old, new in replacements.items():
        page = page.replace(old, new)
    return page


def _description(fitted: Fitted, document: Record) -> Record:
    """The model as the service describes it, without the items and columns that the protocol never uses."""
    description = describe(fitted)
    items = {item["item"] for item in document["items"]}
    columns = {column for item in document["items"] for column in item["columns"]}
    return description | {
        "items": [item for item in description["items"] if item["item"] in items],
        "columns": [column for column in description["columns"] if column["name"] in columns]
        or description["columns"][:1],
        "policy": {
            name: value for name, value in fitted.policy({}).to_options().items() if name != "catalog"
        },
        "stops": REASONS,
    }


def _with_imports(entry: str, generated: dict[str, str]) -> dict[str, str]:
    """The source of `entry` and of every module that it needs, with imports by bare name."""
    modules: dict[str, str] = {}
    waiting = [entry]
    while waiting:
        name = waiting.pop()
        if name not in modules:
            source = generated[name] if name in generated else _read(_PAGE_FILES / name)
            waiting += [match[2] for match in _IMPORT.finditer(source)]
            modules[name] = _IMPORT.sub(r'\1 from "\2";', source)
    return modules


def _as_expression(data: Record) -> str:
    """JSON that is safe inside a script element too.

    It is parsed from a string, because an object literal would give the key "__proto__" a meaning.
    """
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return "JSON.parse(" + json.dumps(text).replace("<", "\\u003c") + ")"


def _data_address(text: str, media_type: str) -> str:
    return f"data:{media_type};charset=utf-8;base64,{base64.b64encode(text.encode()).decode()}"


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")
