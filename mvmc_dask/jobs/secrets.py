"""Keeps credentials out of manifests and logs."""

import re
from typing import Any

_LOGIN = re.compile(r"(?<=://)(?:[^/\s]*:[^?\s]*|[^/\s]*)@")  # a secret key may hold a slash
_QUERY = re.compile(r"(://[^\s?]*\?)[^\s'\"]*=[^\s'\"]*")  # signed URLs; a glob's ? has no =


def without_secrets(value: Any) -> Any:
    """A copy of a text or a JSON value, less the logins and queries of its URLs."""
    if isinstance(value, str):
        return _QUERY.sub(r"\1***", _LOGIN.sub("***@", value))
    if isinstance(value, list | tuple):
        return [without_secrets(item) for item in value]
    if isinstance(value, dict):
        return {without_secrets(key): without_secrets(item) for key, item in value.items()}
    return value
