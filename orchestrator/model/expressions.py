"""The arithmetic in a workload's YAML, evaluated without access to Python."""

import ast
import math
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import count

from simpleeval import EvalWithCompoundTypes

from orchestrator.model.base import Scalar
from orchestrator.model.errors import InputError, suggest

Expression = Scalar
Scope = Mapping[str, Scalar]


def _coprime(number: int, near: float) -> int:
    """The first whole number from `near` up that has no factor in common with `number`."""
    return next(each for each in count(max(1, int(near))) if math.gcd(each, number or 1) == 1)


_FUNCTIONS = {
    "min": min,
    "max": max,
    "int": int,
    "ceil": math.ceil,
    "floor": math.floor,
    "sqrt": math.sqrt,
    "log2": math.log2,
    "cdiv": lambda dividend, divisor: -(-dividend // divisor),
    "coprime": _coprime,
}


@cache
def _parse(text: str) -> ast.expr:
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError) as error:
        hint = " In a YAML list, quote an expression that has a comma." * (text.count("(") != text.count(")"))
        raise InputError(f"'{text}' is not an expression: {error.args[0]}.{hint}") from None


def names_in(expression: Expression) -> set[str]:
    """The variables that an expression reads."""
    if not isinstance(expression, str):
        return set()
    return {node.id for node in ast.walk(_parse(expression)) if isinstance(node, ast.Name)} - set(_FUNCTIONS)


def is_condition(expression: Expression) -> bool:
    """Whether an expression is a comparison, an `and`, `or` or `not`, or a literal true or false."""
    if not isinstance(expression, str):
        return isinstance(expression, bool)
    node = _parse(expression)
    return isinstance(node, ast.Compare | ast.BoolOp) or isinstance(getattr(node, "op", None), ast.Not)


def refuse_undefined(used: set[str], known: set[str], also_offered: Iterable[str] = ()) -> None:
    """Raises InputError for a used name that is not known. `also_offered` are further spellings to suggest."""
    for name in sorted(used - known):
        hint = suggest(name, sorted({*known, *also_offered}))
        ways = f"""Declare it under parameters or let, or write "'{name}'" for the word itself."""
        raise InputError(f"'{name}' is not defined. {ways} {hint}".rstrip())


class Evaluator:
    """Evaluates expressions over given values, and over definitions that are worked out when first used."""

    def __init__(
        self, scope: Scope, definitions: Mapping[str, Expression | Callable[[], Scalar]] | None = None
    ) -> None:
        self.scope = dict(scope)
        self._definitions = definitions or {}
        self._evaluator: EvalWithCompoundTypes | None = None
        self._results: dict[str, Scalar] = {}

    def _named(self, name: str) -> Scalar:
        if name not in self.scope:
            definition = self._definitions[name]
            self.scope[name] = definition() if callable(definition) else self.value(definition)
        return self.scope[name]

    def value(self, expression: Expression) -> Scalar:
        """The number, word or truth value of an expression. Raises InputError where it has none."""
        if not isinstance(expression, str):
            return expression
        if expression in self.scope or expression in self._definitions:
            return self._named(expression)
        if expression not in self._results:
            self._results[expression] = self._evaluate(expression)
        return self._results[expression]

    def _evaluate(self, expression: str) -> Scalar:
        if self._evaluator is None:
            self._evaluator = EvalWithCompoundTypes(names=lambda node: self._named(node.id), functions=dict(_FUNCTIONS))
        try:
            result = self._evaluator.eval(expression, _parse(expression))
        except InputError:
            raise
        except KeyError as error:
            raise InputError(f"Cannot evaluate '{expression}': {error} has no value at this stage.") from None
        except Exception as error:  # Arithmetic on users' values can raise nearly anything.
            raise InputError(f"Cannot evaluate '{expression}': {error}") from None
        if not isinstance(result, Scalar):
            raise InputError(f"'{expression}' gives {result!r}, which is neither a number nor a word.")
        return result

    def number(self, expression: Expression) -> float:
        """As `value`, for an expression that must give a finite number."""
        result = self.value(expression)
        if isinstance(result, str) or not math.isfinite(result):
            raise InputError(f"'{expression}' gives '{result}', which is not a number.")
        return result

    def count(self, expression: Expression) -> int:
        """As `value`, for an expression that must give a whole number from 0 up."""
        result = self.number(expression)
        if result < 0 or result != int(result):
            raise InputError(f"'{expression}' gives {result}, which is not a count. Use // or cdiv to divide.")
        return int(result)
