"""The files of the interview page. They hold nothing of the model, so they need no token."""

from pathlib import Path

from fastapi import Request, Response
from starlette.routing import Route

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def routes() -> list[Route]:
    return [_route(path) for path in (Path(__file__).parent / "static").iterdir() if path.suffix in _TYPES]


def _route(path: Path) -> Route:
    content = path.read_bytes()

    async def send(_: Request) -> Response:
        return Response(content, headers=_HEADERS, media_type=_TYPES[path.suffix])

    return Route("/" if path.name == "index.html" else f"/static/{path.name}", send)
