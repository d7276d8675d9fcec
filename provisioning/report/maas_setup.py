"""The plan and the result of `maas setup`."""

from collections.abc import Sequence

from provisioning.model.maas_setup import Change
from provisioning.report.terminal import Output, values_of

_AS_WANTED = "MAAS is as the site asks. Nothing to change."


def plan(changes: Sequence[Change]) -> Output:
    lines = [f"  {each.text}" + (f". OVERWRITES: {each.overwrites}" if each.overwrites else "") for each in changes]
    document = {"changes": [values_of(each, "text overwrites") for each in changes], "problems": []}
    return Output(document, ["In MAAS:", *lines] if changes else [_AS_WANTED])


def result(changes: Sequence[Change], problems: Sequence[str]) -> Output:
    made = f"Made {len(changes)} change{'s' * (len(changes) > 1)} in MAAS." if changes else _AS_WANTED
    rest = ["`up` cannot work yet:", *(f"  {each}" for each in problems)] if problems else ["Next: rackctl doctor"]
    return Output(plan(changes).document | {"problems": list(problems)}, [made, *rest], has_problems=bool(problems))
