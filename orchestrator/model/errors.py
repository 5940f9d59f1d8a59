"""The errors that reach a user as one message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_VALUES_LISTED = 16


class CachesweepError(Exception):
    """Something outside the user's input went wrong."""

    exit_status = 1


class InputError(CachesweepError):
    """Bad usage or input."""

    exit_status = 2


class OutOfTimeError(CachesweepError):
    """The job that a sweep runs in is about to reach its time limit."""


def suggest(given: object, valid: Iterable[object]) -> str:
    """A hint for a mistyped value: the nearest valid ones, and all of them where they are few."""
    names = [str(value) for value in valid]
    by_lower_case = {name.lower(): name for name in names}
    nearest = [by_lower_case[match] for match in get_close_matches(str(given).lower(), by_lower_case)]
    parts = [f"Did you mean {' or '.join(nearest)}?"] if nearest else []
    if len(names) <= _MOST_VALUES_LISTED:
        parts.append(f"Valid: {', '.join(names) or 'none'}.")
    return " ".join(parts)


def unknown_value(key: str, given: object, valid: Iterable[object]) -> InputError:
    """The error for a value that `key` does not take, with a hint at those that it does."""
    return InputError(f"{key}: unknown value '{given}'. {suggest(given, valid)}".rstrip())
