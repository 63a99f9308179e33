"""The source that a replay starts with: it fetches the inputs, and tests that it still applies."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple


class _Line(NamedTuple):
    code: str
    is_condition: bool


class Guards:
    def __init__(self) -> None:
        self.constants: dict[str, Any] = {}
        self._names_by_id: dict[int, str] = {}
        self._lines: list[_Line] = []
        self._waived: set[int] = set()

    def __len__(self) -> int:
        return len(self._lines)

    def const(self, x: Any) -> str:
        """Return the name by which a replay knows the object `x`."""
        name = self._names_by_id.setdefault(id(x), f"k{len(self.constants)}")
        self.constants[name] = x
        return name

    def constants_in(self, code: str) -> list[Any]:
        return [self.constants[name] for name in re.findall(r"\bk\d+\b", code)]

    def execute(self, statement: str) -> None:
        self._lines.append(_Line(statement, is_condition=False))

    def local(self, code: str) -> str:
        """Return a variable that holds the value of `code`."""
        if code.isidentifier():
            return code
        name = f"g{len(self)}"
        self.execute(f"{name} = {code}")
        return name

    def require(self, condition: str) -> None:
        is_trivial = re.fullmatch(r"(\w+) (is|==) \1", condition)
        if not is_trivial:
            self._lines.append(_Line(condition, is_condition=True))

    def waive(self, line_numbers: Iterable[int]) -> None:
        """Drop the conditions among these lines."""
        self._waived.update(line_numbers)

    def source(self) -> list[str]:
        lines = []
        for number, line in enumerate(self._lines):
            if not line.is_condition:
                lines.append(line.code)
            elif number not in self._waived:
                lines.append(f"if not ({line.code}): return Retrace")
        return lines
