"""The arithmetic in a workload's YAML, evaluated without access to Python."""

import ast
import math
from collections.abc import Mapping
from functools import cache

from simpleeval import EvalWithCompoundTypes

from orchestrator.model.base import Scalar
from orchestrator.model.errors import InputError

Expression = Scalar
Scope = Mapping[str, Scalar]

_FUNCTIONS = {
    "min": min,
    "max": max,
    "int": int,
    "ceil": math.ceil,
    "floor": math.floor,
    "sqrt": math.sqrt,
    "log2": math.log2,
    "cdiv": lambda dividend, divisor: -(-dividend // divisor),
}


@cache
def _parse(text: str) -> ast.expr:
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError) as error:
        hint = " In a YAML list, quote an expression that has a comma." * (text.count("(") != text.count(")"))
        raise InputError(f"'{text}' is not an expression: {error.args[0]}.{hint}") from None


def names_in(expression: Expression) -> set[str]:
    if not isinstance(expression, str):
        return set()
    return {node.id for node in ast.walk(_parse(expression)) if isinstance(node, ast.Name)} - set(_FUNCTIONS)


class Evaluator:
    """Evaluates expressions over given values, and over definitions that are worked out when first used."""

    def __init__(self, scope: Scope, definitions: Mapping[str, Expression] | None = None) -> None:
        self.scope = dict(scope)
        self._definitions = definitions or {}
        self._evaluator: EvalWithCompoundTypes | None = None

    def _named(self, name: str) -> Scalar:
        if name not in self.scope:
            self.scope[name] = self.value(self._definitions[name])
        return self.scope[name]

    def value(self, expression: Expression) -> Scalar:
        if not isinstance(expression, str):
            return expression
        if expression in self.scope or expression in self._definitions:
            return self._named(expression)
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
        result = self.value(expression)
        if isinstance(result, str) or not math.isfinite(result):
            raise InputError(f"'{expression}' gives '{result}', which is not a number.")
        return result

    def count(self, expression: Expression) -> int:
        result = self.number(expression)
        if result < 0 or result != int(result):
            raise InputError(f"'{expression}' gives {result}, which is not a count. Use // or cdiv to divide.")
        return int(result)
