"""Validates the tags that a user puts on a sweep."""

import re
from collections.abc import Mapping
from typing import Any

from omegaconf import ListConfig

from orchestrator.config.grid import as_list
from orchestrator.model.errors import InputError

_NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)
_MOST_TAGS, _LONGEST_VALUE = 50, 1000


def named_tags(given: Any) -> Mapping[Any, Any]:
    """A mapping as it is. Bare names get an empty value."""
    if isinstance(given, Mapping):
        return given
    return dict.fromkeys(as_list("tags", list(given) if isinstance(given, ListConfig) else given) if given else (), "")


def build_tags(given: Any) -> dict[str, str]:
    """Refuses names and values that MLflow would refuse or cut."""
    tags = {str(name): value for name, value in named_tags(given).items() if value is not None}
    if len(tags) > _MOST_TAGS:
        raise InputError(f"tags: {len(tags):,} are more than the limit of {_MOST_TAGS}.")
    for name, value in tags.items():
        if not _NAME.fullmatch(name) or ".." in name or name.endswith("."):
            raise InputError(
                f"tags: '{name:.100}' is no tag's name. Use up to 100 letters, digits, _, - and inner dots."
            )
        if type(value) not in (str, int):  # YAML reads 580.10 as 580.1, and `no` as False.
            raise InputError(f"tags.{name}: this was read as {value!r:.60}, and a tag is text. Put it in quotes.")
        if len(str(value)) > _LONGEST_VALUE:
            raise InputError(f"tags.{name}: this is longer than the limit of {_LONGEST_VALUE:,} characters.")
    return {name: str(value) for name, value in tags.items()}
