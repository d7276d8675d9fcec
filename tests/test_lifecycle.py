"""A node's record has one owner, and the pure rules behind it."""

import re

from hypothesis import given
from hypothesis import strategies as st

from provisioning.model.verdicts import HealthHistory, Observation, Source
from provisioning.rules.causes import finding
from provisioning.rules.health.history import observed
from tests.harness import CHECKOUT


def files_with(pattern):
    sources = (
        each for each in (CHECKOUT / "provisioning").rglob("*.py") if "lab" not in each.relative_to(CHECKOUT).parts
    )
    return sorted(
        str(each.relative_to(CHECKOUT / "provisioning")) for each in sources if re.search(pattern, each.read_text())
    )


def test_one_module_stores_the_record_and_only_transitions_change_it():
    assert files_with(r"\.save_record\(") == ["workflows/node/state.py"]
    assert files_with(r"UPDATE nodes") == ["journal/format_5.py", "journal/journal.py", "journal/names.py"]
    assert files_with(r"\.names\.move\(") == ["workflows/node/state.py"]
    assert (
        files_with(r"\bchange\((?!\s*((self\.|context\.)?journal, [\w.]+, )?transition)(?!\s*(self|journal: ))") == []
    )
    assert files_with(r"replace\(record, ") == ["rules/transitions.py"]


OBSERVATIONS = st.lists(st.tuples(st.integers(0, 20), st.integers(1, 6), st.booleans()), min_size=1, max_size=5)


@given(OBSERVATIONS)
def test_in_any_order_a_fault_stands_until_a_pass_that_began_after_it(runs):
    history, fault = HealthHistory(), (finding("gpu.failed", "broken"),)
    for began, seconds, is_broken in runs:
        history = observed(history, Source.HOST, Observation(fault * is_broken, began, began + seconds), 100)
    last_start = max(began for began, *_ in runs)
    is_unrefuted = any(is_broken and began + seconds > last_start for began, seconds, is_broken in runs)
    if is_unrefuted:
        assert history.latched_findings[Source.HOST] == fault
    assert observed(history, Source.HOST, Observation((), 50, 51), 100).latched_findings[Source.HOST] == ()


def test_an_observation_from_before_the_controllers_reboot_is_the_older():
    history = observed(HealthHistory(), Source.HOST, Observation((finding("gpu.failed", "broken"),), 9000, 9001), 9002)
    assert observed(history, Source.HOST, Observation((), 60, 61), 62).latched_findings[Source.HOST] == ()
