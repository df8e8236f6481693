"""The schedules that KubeRay's cron library reads. Python's libraries each accept others too."""

import calendar
import re

_WORDS = ("@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly")
_EVERY = r"@every [+-]?(0|((\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h))+)"
# The minimum and maximum of each, and the names that count up from the minimum.
_FIELDS = {
    "minute": (0, 59, ""),
    "hour": (0, 23, ""),
    "day": (1, 31, ""),
    "month": (1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    "weekday": (0, 6, "sun mon tue wed thu fri sat"),
}
_LEAP_YEAR = 2028
_RANGE = re.compile(r"(?:[*?]|(\w{1,9})(?:-(\w{1,9}))?)(?:/(0*[1-9]\d{0,17}))?", re.ASCII)


def schedule_error(schedule: str) -> str | None:
    """Returns why KubeRay cannot parse the schedule, or None if it can."""
    schedule = re.sub(r"^(CRON_)?TZ=\S+ +", "", schedule)
    if schedule.startswith("@"):
        is_known = schedule in _WORDS or re.fullmatch(_EVERY, schedule)
        return None if is_known else "there is no such word"
    if len(texts := schedule.split()) != len(_FIELDS):
        return f"a schedule has {len(_FIELDS)} fields, and this has {len(texts)}"
    for text, (field, (low, high, _)) in zip(texts, _FIELDS.items(), strict=True):
        for item in filter(None, text.split(",")):
            if not _values(item, field):
                return f"{item} is not a valid {field}, which goes from {low} to {high}"
    return None


def never_occurs(schedule: str) -> bool:
    """Whether a valid schedule names only days that do not exist, and no weekday."""
    if "@" in schedule:
        return False
    days, months, weekdays = (field.split(",") for field in schedule.split()[-3:])
    is_any_weekday = any(re.fullmatch("[*?](/0*1)?", item) for item in weekdays)
    return is_any_weekday and not any(
        day <= calendar.monthrange(_LEAP_YEAR, month)[1]
        for month in {value for item in months for value in _values(item, "month")}
        for day in {value for item in days for value in _values(item, "day")}
    )


def _values(text: str, field: str) -> range:
    """Returns the values that the text selects, or none if it is not a range of that field."""
    low, high, names = _FIELDS[field]
    if not (match := _RANGE.fullmatch(text.lower())):
        return range(0)
    *bounds, step = match.groups()
    numbers = {name: number for number, name in enumerate(names.split(), low)}
    ends = [int(end) if end.isdigit() else numbers.get(end, -1) for end in bounds if end]
    if [low, *ends, high] != sorted([low, *ends, high]):
        return range(0)
    first, last = [*ends, high if step else ends[0]][:2] if ends else (low, high)
    return range(first, last + 1, int(step or 1))
