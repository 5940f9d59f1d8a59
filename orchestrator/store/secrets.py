"""Keeps the credentials in an address out of what is stored or printed."""

import re
from urllib.parse import quote, unquote, urlsplit

HIDDEN = "***"
_ADDRESS = re.compile(r"[A-Za-z][\w+.-]*://\S+|(?<![^\s:/'\"=])[^\s:/'\"=]+:\S*@\S+")
_HOST = re.compile(r"[\w.\[\]:-]*")
_LOCAL_FILE = "sqlite:///"
_SHORTEST_PIECE = 3  # Hiding shorter pieces of a password would garble a message, and so give them away.


def public_address(uri: str) -> str:
    """An address's scheme, host, port and path. A user name may be a token, and so may anything in a query."""
    if uri.startswith(_LOCAL_FILE):
        return uri
    scheme, login, rest = _split(uri)
    try:
        parts = urlsplit(f"//{rest}")
        _ = scheme and parts.port
    except ValueError:
        return scheme + HIDDEN
    # An @ after a ? may be inside a query's token, so what follows it need not be a host.
    if re.search(r"[?#]", login) or (scheme and not _HOST.fullmatch(parts.netloc)):
        return scheme + HIDDEN
    path, parameters, _ = parts.path.partition(";")
    before, after = f"{HIDDEN}@" * bool(login), f"?{HIDDEN}" * bool(parameters or parts.query or parts.fragment)
    return f"{scheme}{before}{parts.netloc}{path}{after}"


def public_override(override: str) -> str:
    """The override without the credentials of any address in it."""
    key, equals, value = override.partition("=")
    if key.lstrip("+") == "tracking.uri":
        mark = value[0] if value.startswith(("'", '"')) else ""
        return f"{key}{equals}{mark}{public_address(value.strip(mark))}{mark}"
    return redacted(override)


def redacted(text: str, uri: str = "") -> str:
    """Free text without credentials. Libraries quote an address in pieces, so give the `uri` that it is about."""
    if uri and (public := public_address(uri)) != uri:
        text = text.replace(uri, public)
        _, login, rest = _split(uri)
        secret = f"{login} {re.sub(r'^[^?#;]*', '', rest)} {rest if public.endswith(f'://{HIDDEN}') else ''}"
        pieces = {form for each in re.split(r"[\s:/@?#&=;]", secret) for form in (each, quote(each), unquote(each))}
        for piece in sorted(pieces, key=len, reverse=True):
            if len(piece) >= _SHORTEST_PIECE:
                text = re.sub(rf"(?<![^\W_]){re.escape(piece)}(?![^\W_])", HIDDEN, text, flags=re.IGNORECASE)
    return _ADDRESS.sub(lambda match: public_address(match[0]), text)


def with_login_escaped(uri: str) -> str:
    """Escapes a / or ? in a password, after which a client would send the rest to another machine as a path."""
    scheme, login, rest = _split(uri)
    user, colon, password = login.partition(":")
    is_path = "/" in user or re.match(r"\d+/", password)
    if not scheme or not colon or is_path:
        return uri
    return f"{scheme}{quote(user, safe='%')}:{quote(password, safe='%')}@{rest}"


def _split(uri: str) -> tuple[str, str, str]:
    """`scheme://`, all up to the last @, and the rest. A URL parser would stop at a / in the password."""
    scheme = match[0] if (match := re.match(r"[A-Za-z][\w+.-]*://", uri)) else ""
    login, _, rest = uri.removeprefix(scheme).rpartition("@")
    return scheme, login, rest
