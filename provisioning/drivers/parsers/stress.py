"""The lines of our own stress test, among whatever PyTorch and NCCL print."""

import json
import math
import re
from contextlib import suppress
from typing import Any

from provisioning.drivers.parsers.spelling import quoted
from provisioning.model.readings.loads import Stress, StressedDevice, Transfer

_MOST_DEVICES = 256


def parse(text: str) -> Stress:
    said: dict[str, list[dict[str, Any]]] = {}
    for line in re.findall(r"^rackctl-stress (\{.*\})$", text, re.MULTILINE):
        with suppress(ValueError, RecursionError):
            said.setdefault(str((values := json.loads(line)).get("event")), []).append(values)
    if "start" not in said:
        raise ValueError("the test did not start")
    count = min(int(_number(said["start"][0], "loaded") or 0), _MOST_DEVICES)
    devices = tuple(_device(index, said) for index in range(count))
    # It is not begun after a device has failed.
    is_due = said["start"][0].get("reduces") and not any(each.failure for each in devices)
    return Stress(devices, _all_reduce(said) if is_due else None)


def _number(values: dict[str, Any], key: str) -> float | None:
    value = values.get(key)
    return float(value) if isinstance(value, int | float) and 0 <= value < 1e18 and math.isfinite(value) else None


def _device(index: int, said: dict[str, list[dict[str, Any]]]) -> StressedDevice:
    result, failed = (
        next((each for each in said.get(key, ()) if each.get("index") == index), {}) for key in ("device", "failed")
    )
    tflops, products, words = (_number(result, key) for key in ("tflops", "wrong_products", "wrong_words"))
    if tflops is None or products is None or words is None:
        return StressedDevice(f"GPU {index}", failure=quoted(str(failed.get("error", "it never finished the test"))))
    return StressedDevice(f"GPU {index}", tflops, int(products), int(words))


def _all_reduce(said: dict[str, list[dict[str, Any]]]) -> Transfer:
    result = said.get("all_reduce", [{}])[0]
    speed, wrong = _number(result, "speed"), _number(result, "wrong")
    if speed is None or wrong is None:
        return Transfer(
            None, failure=quoted(str(said.get("failed", [{}])[0].get("error", "the all-reduce never ended")))
        )
    return Transfer(speed, int(_number(result, "bytes") or 0), int(wrong))
