"""Colour and tables for a person at a terminal, and plain lines for a pipe."""

import os
import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:  # a pipe does not need rich
    from rich.console import Console

# Logs come from other people's programs, and must not control the terminal.
_CONTROL = re.compile(r"\x1b\[[\d;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_line(*spans: str | tuple[str, str], file: TextIO | None = None) -> None:
    """Print one line. A span is text, or text and its style."""
    file = file or sys.stdout
    pairs = [(span, "") if isinstance(span, str) else span for span in spans]
    if not any(style for _, style in pairs) or not file.isatty() or os.environ.get("NO_COLOR"):
        print("".join(_strip_controls(text) for text, _ in pairs), file=file)
        return
    from rich.text import Text

    line = Text.assemble(*((_strip_controls(text), style) for text, style in pairs))
    _console(file).print(line, soft_wrap=True)


def print_error(message: str) -> None:
    print_line(("error: ", "bold red"), message, file=sys.stderr)


def print_table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Draw a table. In a pipe, print each row as a line that names its columns."""
    cells = [[" ".join(_strip_controls(str(cell)).split()) for cell in row] for row in rows]
    if not sys.stdout.isatty():
        for first, *rest in cells:
            values = (f"{key} {value}" for key, value in zip(columns[1:], rest, strict=True))
            print(f"  {columns[0]} {first}: {', '.join(values)}")
    elif cells:
        from rich import box
        from rich.table import Table
        from rich.text import Text

        table = Table(*map(str.capitalize, columns), box=box.SIMPLE_HEAD, header_style="")
        for column in table.columns:
            column.overflow = "fold"
        for row in cells:
            table.add_row(*map(Text, row))
        _console(sys.stdout).print(table)


def _strip_controls(text: str) -> str:
    return _CONTROL.sub("", text)


def _console(file: TextIO) -> "Console":
    from rich.console import Console

    return Console(file=file, highlight=False)
