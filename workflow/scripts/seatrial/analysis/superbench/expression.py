"""A rule's lambda, read from its syntax tree. Only arithmetic and comparison can come of it."""

import ast
import itertools
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

Function = Callable[[Any], Any]
_MOST_CHARACTERS = 2000
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {x.__name__: x for x in (bool, min, max, abs, sum, len)}


@dataclass(frozen=True)
class Expression:
    text: str
    function: Function
    keys: frozenset[str]  # that it looks up in its argument

    @classmethod
    def of(cls, text: str) -> "Expression":
        if len(text) > _MOST_CHARACTERS:
            raise ValueError(f"it is longer than {_MOST_CHARACTERS:,} characters")
        try:
            tree = ast.parse(text.strip(), mode="eval").body
            if (
                not isinstance(tree, ast.Lambda)
                or not (name := ast.unparse(tree.args)).isidentifier()
            ):
                raise ValueError("expected a lambda with one argument, such as lambda x:x>0.05")
            function = _built(tree.body, name)
        except (SyntaxError, RecursionError, MemoryError, OverflowError) as error:
            raise ValueError(f"it is no expression: {getattr(error, 'msg', error)}") from None
        constants = (x.value for x in ast.walk(tree) if isinstance(x, ast.Constant))
        return cls(text, function, frozenset(x for x in constants if isinstance(x, str)))

    def __call__(self, argument: float | Mapping[str, Any]) -> bool:
        """Raises ArithmeticError for these values, and ValueError if no values would do."""
        try:
            answer = self.function(argument)
        except (TypeError, AttributeError, KeyError) as error:
            raise ValueError(f"'{self.text}' does not suit its rule: {error}") from None
        except ValueError as error:  # the min of nothing
            raise ArithmeticError(str(error)) from None
        if not isinstance(answer, bool):
            raise ValueError(f"'{self.text}' gives neither true nor false")
        return answer


def _built(node: ast.expr, argument: str) -> Function:
    def each(*nodes: ast.expr) -> list[Function]:
        return [_built(x, argument) for x in nodes]

    match node:
        case ast.Constant(bool(value)):
            return lambda x: value
        case ast.Constant(int(number) | float(number)):
            real = float(number)  # so that no product can grow without bound
            return lambda x: real
        case ast.Name(name) if name == argument:
            return lambda x: x
        case ast.Subscript(inner, ast.Constant(str(key))):
            (mapping,) = each(inner)
            return lambda x: mapping(x)[key]
        case ast.Call(ast.Attribute(inner, "values"), [], []):
            (stored,) = each(inner)
            return lambda x: stored(x).values()
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            return _applied(_FUNCTIONS[name], each(*arguments))
        case ast.UnaryOp(unary, operand) if type(unary) in _OPERATORS:
            return _applied(_OPERATORS[type(unary)], each(operand))
        case ast.BinOp(left, binary, right) if type(binary) in _OPERATORS:
            return _applied(_OPERATORS[type(binary)], each(left, right))
        case ast.Compare(left, signs, rest) if all(type(x) in _OPERATORS for x in signs):
            sides = itertools.pairwise(each(left, *rest))
            links = [_applied(_OPERATORS[type(x)], [*y]) for x, y in zip(signs, sides, strict=True)]
            return links[0] if len(links) == 1 else lambda x: all(link(x) for link in links)
        case ast.BoolOp(joiner, terms):
            join, parts = all if isinstance(joiner, ast.And) else any, each(*terms)
            return lambda x: join(part(x) for part in parts)
        case ast.IfExp(test, body, otherwise):
            asked, yes, no = each(test, body, otherwise)
            return lambda x: yes(x) if asked(x) else no(x)
    raise ValueError(
        f"'{ast.unparse(node)[:60]}' is not allowed. A rule may compute and compare numbers, and "
        f"use .values() and {', '.join(_FUNCTIONS)}"
    )


def _applied(function: Callable[..., Any], operands: list[Function]) -> Function:
    return lambda x: function(*[operand(x) for operand in operands])
