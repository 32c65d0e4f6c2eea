"""Notices an index that answers with a sign-in page, or not at all. Installers take the first for
an index that lacks the package."""

import re

from envfit.indexes.settings import Settings

_FILE = re.compile(r"""\.(?:whl|tar\.gz|zip|egg|tar\.bz2|conda)\b""")
_FORM = re.compile(r"<form|<script|password|sign.?in|log.?in|\bsso\b|http-equiv", re.IGNORECASE)
_LOOKED_AT = 200_000


def check(settings: Settings, name: str, url: str, *, answers: bool = False) -> None:
    """Raise the error of the index `name` if `url` is behind a gate; with `answers`, or silent."""
    import requests

    if settings.offline or not url.startswith("http"):
        return
    try:
        with settings.session(retries=0) as session, session.get(url, stream=True) as response:
            is_page = response.ok and "html" in response.headers.get("Content-Type", "")
            body = next(response.iter_content(_LOOKED_AT), b"") if is_page else b""
    except requests.RequestException as error:
        if answers:
            raise settings.unreachable(name, str(error)) from error
        return
    text = body.decode(errors="replace")
    if _FORM.search(text) and not _FILE.search(text):
        raise settings.refusing(name, "answers with a sign-in page")
