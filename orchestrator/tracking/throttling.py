"""Waits for a server that limits its rate. MLflow's own retries would wait as long for one that is down."""

import random
import re
import time
from collections.abc import Callable
from typing import Any

# Over two minutes in all, since limits are often by the minute.
_PAUSES_S = (0.1, 0.3, 1, 2, 4, 8, 15, 15, 30, 30, 30)
# MLflow's errors drop the status where the body is JSON, so a gateway's words count too.
_THROTTLED = re.compile(
    r"error code 429|too many 429|429 client error|too many requests|rate.?limit|throttl|"
    r"REQUEST_LIMIT_EXCEEDED|RESOURCE_EXHAUSTED",
    re.IGNORECASE,
)


class RetryingClient:
    """Wraps MLflow's client, and repeats a call that was throttled. Such a call changed nothing, so that is safe."""

    def __init__(self, client: object) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self._client, name)

        def call(*args: object, **options: object) -> Any:
            for pause in _PAUSES_S:
                try:
                    return method(*args, **options)
                except Exception as error:
                    if not _THROTTLED.search(str(error)):
                        raise
                time.sleep(pause * random.uniform(1, 1.25))
            return method(*args, **options)

        return call
