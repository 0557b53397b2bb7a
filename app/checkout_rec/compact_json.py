"""JSON for values that are held in large numbers."""

from typing import Any

import orjson


def compact_json(value: Any) -> bytes:
    """What `orjson.dumps` gives keeps a buffer of 4 KB, however short it is. A copy does not."""
    return memoryview(orjson.dumps(value, default=tuple)).tobytes()
