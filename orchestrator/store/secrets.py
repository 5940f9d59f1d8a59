"""Keeps a tracking URI's password out of what is stored or printed."""

import re

HIDDEN = "***"
_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^\s/]*(?=@)|([?&](?:password|token|secret)=)[^&\s]*", re.IGNORECASE)


def redacted(text: str) -> str:
    return _PASSWORD.sub(lambda match: (match[1] or match[2]) + HIDDEN, text)
