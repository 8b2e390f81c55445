"""`POST /api/context/markdown`: the tokens of some texts. It reads no record."""

from pcx_worker.errors import BadRequestError
from pcx_worker.routing.event import RequestEvent

MAX_TEXTS = 200
MAX_CHARACTERS = 250_000
BODY_LIMIT = 2 * 1024 * 1024
CPU_SECONDS = 2.0


def send_tokens(event: RequestEvent) -> None:
    texts = event.payload.values.get("texts")
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise BadRequestError("Give `texts`, a list of strings")
    if len(texts) > MAX_TEXTS or sum(map(len, texts)) > MAX_CHARACTERS:
        raise BadRequestError(
            f"Give at most {MAX_TEXTS} texts, of {MAX_CHARACTERS:,} characters in all"
        )
    from pcx_worker.pages.markdown import parse_all

    event.json(200, {"documents": parse_all(texts, CPU_SECONDS)})
