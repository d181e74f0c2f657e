import math
import operator
from collections.abc import Callable


class Calculator:
    """Evaluates infix expressions whose numbers and operators are separated by spaces."""

    def __init__(self) -> None:
        self.operators: dict[str, Callable[[float, float], float]] = {
            "+": operator.add,
            "-": operator.sub,
            "*": operator.mul,
            "/": operator.truediv,
        }
        self.precedence = {"+": 1, "-": 1, "*": 2, "/": 2}

    def evaluate(self, expression: str) -> float | None:
        tokens = expression.split()
        if not tokens:
            return None
        values = [self._number(tokens[0])]
        pending: list[str] = []
        for position in range(1, len(tokens), 2):
            symbol = tokens[position]
            if symbol not in self.operators:
                raise ValueError(f"expected an operator, found: {symbol}")
            if position + 1 == len(tokens):
                raise ValueError(f"not enough operands for operator {symbol}")
            while pending and self.precedence[pending[-1]] >= self.precedence[symbol]:
                self._apply(pending.pop(), values)
            pending.append(symbol)
            values.append(self._number(tokens[position + 1]))
        while pending:
            self._apply(pending.pop(), values)
        if not math.isfinite(values[0]):
            raise ValueError("the result is not a finite number")
        return values[0]

    def _number(self, token: str) -> float:
        try:
            return float(token)
        except ValueError:
            raise ValueError(f"invalid token: {token}") from None

    def _apply(self, symbol: str, values: list[float]) -> None:
        right, left = values.pop(), values.pop()
        values.append(self.operators[symbol](left, right))
