"""Simulated time, and how long things are assumed to take."""

import asyncio
import time
from collections.abc import Callable

# Minutes at speed 1. None was measured on an XE9680.
POST = 6
BIOS_JOB = 4
FLASH = 10
BMC_RESTART = 6
COMMISSIONING = 5
INSTALL = 10
CONFIGURE = 12
IMAGES = 5
MAAS_TIMEOUT = 30


class Clock:
    def __init__(self, speed: float) -> None:
        self.speed = speed

    def after(self, minutes: float, action: Callable[[], None]) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(minutes * 60 / self.speed, action)

    def minutes(self) -> float:
        """Simulated minutes since some moment in the past."""
        return time.monotonic() * self.speed / 60
