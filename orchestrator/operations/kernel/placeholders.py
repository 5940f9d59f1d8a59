"""Expressions in braces, which make a compiler option or a path follow an axis."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from math import prod

from orchestrator.model.base import Scalar
from orchestrator.model.errors import InputError
from orchestrator.model.expressions import Evaluator, names_in
from orchestrator.model.workload import Parameter

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_MOST_CHOICES = 256


def names_in_texts(texts: Iterable[str | None]) -> set[str]:
    """The variables that the `{expressions}` in these texts read."""
    return {name for text in texts for expression in _PLACEHOLDER.findall(text or "") for name in names_in(expression)}


def filled_in(text: str, evaluator: Evaluator) -> str:
    """The text with each `{expression}` replaced by its value."""

    def word(found: re.Match[str]) -> str:
        value = evaluator.value(found[1])
        return str(value).lower() if isinstance(value, bool) else str(value)

    return _PLACEHOLDER.sub(word, text)


def every_path(text: str, parameters: Mapping[str, Parameter]) -> Iterator[tuple[dict[str, Scalar], str]]:
    """Each path that `text` can become, with the parameters' values that give it."""
    choices = {}
    for name in sorted(names_in_texts([text])):
        if name not in parameters or not (values := parameters[name].values):
            raise InputError(
                f"'{text}': files are read before the grid is, so {name} must be a parameter that lists its values, "
                f"as in {name}: {{default: a, values: [a, b]}}."
            )
        choices[name] = values
    if prod(map(len, choices.values())) > _MOST_CHOICES:
        raise InputError(f"'{text}' stands for more than the limit of {_MOST_CHOICES} paths.")
    for values in product(*choices.values()):
        scope = dict(zip(choices, values, strict=True))
        yield scope, filled_in(text, Evaluator(scope))
