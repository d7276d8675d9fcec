"""Reads the recordings of a real MAAS 3.4.10."""

import json

from tests.harness import reference


def recording(number):
    return json.loads(next(reference("maas/recorded").glob(f"{number:02}-*.json")).read_text())


def step(number, index):
    return recording(number)["steps"][index]


def body(number, index):
    return step(number, index)["response"]["json"]
