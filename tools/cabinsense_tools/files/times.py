"""Times as people and loggers write them."""

import math
import re
from datetime import UTC, datetime

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def parse_time(text: str) -> float:
    """Seconds from `62.5`, `62,5`, `1:02.5`, `0:01:02.5`, or ISO 8601, which counts from 1970 and defaults to UTC.

    Anything else raises ValueError.
    """
    if _ISO_DATE.match(text):
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    first, *rest = (float(part) for part in text.replace(",", ".").replace("−", "-").split(":"))
    if not math.isfinite(first) or len(rest) > 2 or not all(0 <= part < 60 for part in rest):
        raise ValueError(f"{text} is not a time")
    seconds = abs(first)
    for part in rest:
        seconds = 60 * seconds + part
    return math.copysign(seconds, first)
