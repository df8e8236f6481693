"""Writes Markdown that escapes other people's text and fits in a GitHub comment."""

import html
import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

# GitHub takes 65,536 characters. This is in bytes, and leaves room for a workflow's own lines.
MOST_BYTES = 60_000
# Control characters, line separators, marks that reorder text, and what UTF-8 cannot carry.
_UNPRINTABLE = re.compile("[\0-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def _one_line(text: str, max_length: int) -> str:
    shown = text if len(text) <= max_length else f"{text[:max_length]}…"
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], shown)


def _backticks(text: str, at_least: int) -> str:
    """Return more backticks than the text has in a row."""
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str, max_length: int = 120) -> str:
    shown = _one_line(text, max_length) or " "
    ticks = _backticks(shown, 1)
    return f"{ticks} {shown} {ticks}" if "`" in shown else f"{ticks}{shown}{ticks}"


def from_difference(old: str, new: str, max_length: int) -> tuple[str, str]:
    """Return two texts as code. Long ones start just before the place where they first differ."""
    same = sum(1 for _ in takewhile(bool, map(str.__eq__, old, new)))
    start = same - max_length // 3
    if start > 0 and max(len(old), len(new)) > max_length:
        old, new = f"…{old[start:]}", f"…{new[start:]}"
    return code(old, max_length), code(new, max_length)


def join_some(items: Sequence[str], limit: int = 8) -> str:
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more


def join_names(names: Iterable[str]) -> str:
    return join_some([code(name) for name in names])


def size(text: str) -> int:
    return len(text.encode())


def truncate(lines: Sequence[str], room: int, left_out: str) -> str:
    """Join the lines that fit. `left_out` formats the count of the rest, in under 100 bytes."""
    whole = "\n".join(lines)
    if size(whole) <= room:
        return whole
    kept, room = [], room - 100
    for line in lines:
        if (room := room - size(line) - 1) < 0:
            break
        kept.append(line)
    return "\n".join([*kept, left_out.format(len(lines) - len(kept))])


def code_block(lines: Iterable[str], room: int, language: str = "text") -> str:
    shown = [_one_line(line, 1000) for line in lines]
    fence = _backticks("\n".join(shown), 3)
    body = truncate(shown, room - 2 * len(fence) - len(language) - 2, "… {} more lines")
    return f"{fence}{language}\n{body}\n{fence}"


def folded_block(
    title: str, lines: Iterable[str], room: int, language: str = "text", is_open: bool = False
) -> str:
    start = "<details open>" if is_open else "<details>"
    start += f"<summary><code>{html.escape(_one_line(title, 120))}</code></summary>\n\n"
    end = "\n\n</details>"
    return start + code_block(lines, room - size(start + end), language) + end
