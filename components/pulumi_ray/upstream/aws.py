"""AWS's names and limits."""

REGION = r"[a-z]+(-[a-z]+)+-\d+"
MOST_USER_DATA_BYTES = 16384
