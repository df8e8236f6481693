"""The schedules that KubeRay's cron library reads. Python's libraries each accept others too."""

import re

_WORDS = ("@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly")
_EVERY = r"@every [+-]?(0|((\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h))+)"
# The least and the most of each, and the names that count up from the least.
_FIELDS = {
    "minute": (0, 59, ""),
    "hour": (0, 23, ""),
    "day": (1, 31, ""),
    "month": (1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    "weekday": (0, 6, "sun mon tue wed thu fri sat"),
}
_RANGE = re.compile(r"(?:[*?]|(\w{1,9})(?:-(\w{1,9}))?)(?:/0*[1-9]\d*)?", re.ASCII)


def schedule_fault(schedule: str) -> str | None:
    schedule = re.sub(r"^(CRON_)?TZ=\S+ +", "", schedule)
    if schedule.startswith("@"):
        is_known = schedule in _WORDS or re.fullmatch(_EVERY, schedule)
        return None if is_known else "there is no such word"
    if len(texts := schedule.split()) != len(_FIELDS):
        return f"a schedule has {len(_FIELDS)} fields, and this has {len(texts)}"
    for text, (field, (least, most, names)) in zip(texts, _FIELDS.items(), strict=True):
        for each in filter(None, text.split(",")):
            if not _is_range(each.lower(), least, most, names.split()):
                return f"{each} is no {field} from {least} to {most}"
    return None


def _is_range(text: str, least: int, most: int, names: list[str]) -> bool:
    if not (found := _RANGE.fullmatch(text)):
        return False
    numbers = {name: number for number, name in enumerate(names, least)}
    ends = [int(end) if end.isdigit() else numbers.get(end, -1) for end in found.groups() if end]
    return [least, *ends, most] == sorted([least, *ends, most])
