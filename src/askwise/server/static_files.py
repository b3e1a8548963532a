"""The files of the pages. They hold nothing of the model, so they need no token."""

from pathlib import Path

from fastapi import Request, Response
from starlette.routing import Route

_FOLDER = Path(__file__).parent / "static"
_ASSET_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",  # A respondent's id is in the page's address.
    "Cache-Control": "no-cache",
}


def routes(page: str) -> list[Route]:
    """The HTML file `page` at the root, and the scripts and styles under /static."""
    assets = [file for file in _FOLDER.iterdir() if file.suffix in _ASSET_TYPES]
    return [
        _route("/", _FOLDER / page, "text/html"),
        *(_route(f"/static/{file.name}", file, _ASSET_TYPES[file.suffix]) for file in assets),
    ]


def _route(path: str, file: Path, media_type: str) -> Route:
    content = file.read_bytes()

    async def send(_: Request) -> Response:
        return Response(content, headers=_HEADERS, media_type=media_type)

    return Route(path, send)
