"""The schedules that KubeRay's cron library reads. Python's libraries each accept others too."""

import calendar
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
_LEAP_YEAR = 2028
_RANGE = re.compile(r"(?:[*?]|(\w{1,9})(?:-(\w{1,9}))?)(?:/(0*[1-9]\d{0,17}))?", re.ASCII)


def schedule_fault(schedule: str) -> str | None:
    schedule = re.sub(r"^(CRON_)?TZ=\S+ +", "", schedule)
    if schedule.startswith("@"):
        is_known = schedule in _WORDS or re.fullmatch(_EVERY, schedule)
        return None if is_known else "there is no such word"
    if len(texts := schedule.split()) != len(_FIELDS):
        return f"a schedule has {len(_FIELDS)} fields, and this has {len(texts)}"
    for text, (field, (least, most, _)) in zip(texts, _FIELDS.items(), strict=True):
        for each in filter(None, text.split(",")):
            if not _values(each, field):
                return f"{each} is no {field} from {least} to {most}"
    return None


def never_occurs(schedule: str) -> bool:
    """Of one with no fault. A weekday is another way to be due, unless it is left open."""
    if "@" in schedule:
        return False
    days, months, weekdays = (each.split(",") for each in schedule.split()[-3:])
    is_open = any(re.fullmatch("[*?](/0*1)?", each) for each in weekdays)
    return is_open and not any(
        day <= calendar.monthrange(_LEAP_YEAR, month)[1]
        for month in {value for each in months for value in _values(each, "month")}
        for day in {value for each in days for value in _values(each, "day")}
    )


def _values(text: str, field: str) -> range:
    """Empty if the text is no range of that field."""
    least, most, names = _FIELDS[field]
    if not (found := _RANGE.fullmatch(text.lower())):
        return range(0)
    *given, step = found.groups()
    numbers = {name: number for number, name in enumerate(names.split(), least)}
    ends = [int(end) if end.isdigit() else numbers.get(end, -1) for end in given if end]
    if [least, *ends, most] != sorted([least, *ends, most]):
        return range(0)
    first, last = [*ends, most if step else ends[0]][:2] if ends else (least, most)
    return range(first, last + 1, int(step or 1))
