"""The rules of `watch` that the lab cannot easily show, and its pruning."""

import os
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provisioning.model.hardware import Power
from provisioning.model.jobs import Post
from provisioning.model.node import Node
from provisioning.model.node_state import FaultDrain, NodeState, Record
from provisioning.model.scheduling import SchedulerState
from provisioning.model.status import NodeStatus, State
from provisioning.model.triage import Remediation
from provisioning.model.watch import Breaker, WatchNotes
from provisioning.rules import overview, transitions
from provisioning.rules.causes import finding
from provisioning.rules.watch import breaker, silence
from provisioning.rules.watch.decisions import Policy, Situation, decide, next_remediation
from provisioning.rules.watch.silence import Sighting
from provisioning.site.folder import load_site
from provisioning.workflows.context import Context
from provisioning.workflows.node.state import change
from provisioning.workflows.watch.pruning import prune
from tests.harness import rackctl

DAY = 86400
OURS = FaultDrain("gpu.xid", 1)
DRAINED, ANSWERS, OFF = SchedulerState(False), Sighting(answers=True), Sighting(is_silent=True, power=Power.OFF)


def decided(causes, drain=None, scheduled=DRAINED, seen=ANSWERS, **how):
    found = tuple(replace(finding(each, "seen"), is_from_check=True, **how) for each in causes.split())
    state = NodeState(claimed=True, was_ready=True, drained=drain is not None, fault_drain=drain)
    record = Record(NodeStatus("n1", "verify", State.FAILED, found), state)
    situation = Situation(Node("n1", "192.0.2.1"), record, scheduled, seen, WatchNotes(off_since=1), 2 * DAY)
    decision = decide(situation, Policy(tries=1, off_for=900, returns_a_day=2, routes={}))
    return decision and (decision.waits_for if decision.action == "wait" else decision.action)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("identity.mismatch host.wrong_machine bmc.unreachable", None, SchedulerState(True)), None),
        (("gpu.xid", None, None), "operators"),
        (("gpu.xid", None, SchedulerState(False, others_reason="mine")), "operators"),
        (("gpu.xid", None, SchedulerState(False, None, "Not responding", True, True)), "drain"),
        (("gpu.xid", None, SchedulerState(False, our_reason="rackctl: n1 fit: no")), "drain"),
        (("gpu.xid", OURS, SchedulerState(True)), "drain"),
        (("gpu.xid", OURS, SchedulerState(False, others_reason="mine")), "operators"),
        (("gpu.xid", OURS, DRAINED, Sighting(answers=True, gpus_are_in_use=True)), "operators"),
        (("gpu.xid bmc.login_refused", replace(OURS, restarted_at=1)), "operators"),
        (("gpu.xid", replace(OURS, restarted_at=2 * DAY - 9), DRAINED, OFF), "remediate"),
        (("gpu.xid", replace(OURS, restarted_at=1), DRAINED, OFF), "power on"),
        (("gpu.xid", OURS, DRAINED, None), "rackctl"),
        (("gpu.xid", OURS, SchedulerState(False, None, "Not responding", True, True)), "drain"),
        (("gpu.xid", OURS, SchedulerState(False, others_reason="Kill task failed", has_unkillable_job=True)), "drain"),
        (("gpu.xid", None, SchedulerState(False, None, "mine", False, True, True)), "operators"),
        (("", OURS, SchedulerState(False, is_absent=True)), "operators"),
        (("", OURS, SchedulerState(False, is_out_by_itself=True, is_rebooting=True)), "rackctl"),
        (("", OURS, DRAINED, Sighting()), "operators"),
        (("gpu.failed", OURS, DRAINED, OFF), "power on"),
        (("gpu.failed", replace(OURS, power_ons=[2 * DAY - 9] * 3), DRAINED, OFF), "operators"),
        (("gpu.failed", OURS, DRAINED, replace(OFF, is_stopped_by_scheduler=True)), "operators"),
        (("power.stuck", OURS, DRAINED, OFF), "remediate"),
    ],
)
def test_what_a_node_needs(arguments, expected):
    assert decided(*arguments) == expected


def test_a_fault_of_the_whole_site_drains_no_node():
    assert decided("clock.skewed", None, SchedulerState(True)) == "drain"
    assert decided("clock.skewed", None, SchedulerState(True), subject="site") is None


@pytest.mark.parametrize(
    ("causes", "expected"),
    [
        ("gpu.xid", ["reboot"]),
        ("node.unresponsive", ["reboot", "ac cycle"]),
        ("power.stuck", ["bmc reset"]),
        ("pcie.degraded", ["ac cycle"]),
        ("gpu.xid psu.failed", []),
        ("node.unresponsive bmc.unreachable", []),
        ("gpu.xid ssh.host_key_changed", []),
        ("node.unresponsive gpu.diagnostic_failed", []),
        ("node.unresponsive gpu.xid", ["reboot", "ac cycle"]),
        ("disk.full", []),
    ],
)
def test_each_remediation_is_tried_once(causes, expected):
    found, tried = [finding(each, "seen") for each in causes.split()], []
    while len(tried) <= len(Remediation) and (remediation := next_remediation(found, tried, 1)):
        tried.append(remediation)
    assert tried == expected


def test_a_boot_excuses_a_node_only_for_as_long_as_a_boot_takes():
    in_post, after_post = Sighting(is_silent=True, power=Power.ON, post=Post.RUNNING), Sighting(is_silent=True)
    notes, excused = WatchNotes(), []
    for now, seen in (
        (1, after_post),
        (10, in_post),
        (50, after_post),
        (90, Sighting(True, is_settling=True)),
        (120, in_post),
    ):
        notes = silence.noted(notes, seen, None, now, 100)
        excused.append(silence.is_booting(notes, seen, now, 100))
    assert excused == [False, True, True, True, False]
    assert not silence.is_booting(WatchNotes(booting_since=1), replace(in_post, post=Post.HALTED), 2, 100)


def test_a_silent_rack_or_majority_may_be_the_network():
    nodes = [Node(f"n{each}", "192.0.2.1", rack=f"r{each // 3}") for each in range(12)]

    def doubted(*silent, off=()):
        names = {f"n{each}" for each in silent}
        return silence.cut_off(nodes, names, {each.name for each in nodes} - names, off, len(nodes))

    assert doubted(0, 1, 3) == set()
    assert doubted(0, 1, 2, 3) == {"n0", "n1", "n2"}
    assert len(doubted(0, 1, 3, 4, 6, 7, 9)) == 7
    assert [silence.cut_off(nodes[:1], {"n0"}, set(), off, 1) for off in ((), ["n0"])] == [{"n0"}, set()]


@given(st.lists(st.tuples(st.sets(st.sampled_from("abcdefgh"), max_size=4), st.integers(0, 80)), max_size=12))
def test_no_window_has_more_drains_than_the_limit_and_only_a_person_resets_the_breaker(passes):
    state, now, drains = Breaker(), 1, []
    for faulty, seconds in passes:
        now, was_tripped = now + seconds, state.tripped_at
        state = breaker.after_pass(state, faulty, set("abcdefgh"), now, 100, 3)
        assert state.tripped_at == was_tripped or not was_tripped
        if not state.tripped_at:
            state, drains = breaker.with_drains(state, faulty, now), [*drains, *((now, each) for each in faulty)]
        assert len({name for at, name in drains if now - at < 100} - set(state.approved)) <= 3
    held = set(state.held)
    assert breaker.after_pass(breaker.reset(state, held), held, held, now, 100, 3).tripped_at is None


@given(st.lists(st.sampled_from(list(State)), max_size=14), st.integers(0, 15))
def test_pruning_changes_no_figure(states, before):
    changes = [(at, "verify", state) for at, state in enumerate(states, 1)]
    needless = overview.needless_changes(changes, before)
    left = [each for place, each in enumerate(changes) if place not in needless]
    assert overview.service_of(left, 20) == overview.service_of(changes, 20)
    assert overview.first_attempt(left) == overview.first_attempt(changes)


def test_availability_and_time_to_repair():
    history = [(1, "ready"), (10, "failed"), (14, "pending"), (16, "ready"), (18, "failed")]
    services = [overview.service_of([(at, "verify", state) for at, state in history], 20), overview.Service()]
    assert (overview.availability(services, 12, 20), overview.time_to_repair(services, 0)) == (2 / 8, 6)


def test_old_records_are_pruned_and_a_parts_history_is_kept(tmp_path):
    rackctl("init", tmp_path)
    with Context(load_site(tmp_path)) as context:
        journal, name, now = context.journal, context.site.nodes[0].name, context.clock.now()
        context.clock.now = lambda: now - 100 * DAY
        for state in (State.READY, State.RUNNING, State.FAILED, State.PENDING, State.READY):
            change(journal, name, transitions.moved, NodeStatus(name, "verify", state))
            journal.verdicts.add(name, (), state, None, context.clock.now())
        for kind in ("intent", "accepted", "part"):
            journal.log(name, kind, "long ago")
        files = [
            tmp_path / ".rackctl" / each
            for each in ("logs/ansible-1.log", f"evidence/{name}/old", "logs/ansible-2.log")
        ]
        for path, age in zip(files, (100, 100, 80), strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            os.utime(path, (now - age * DAY,) * 2)
        context.clock.now = lambda: now
        journal.log(name, "intent", "today")

        prune(context)

        assert [each.source for each in journal.events(name)] == [*["status"] * 3, "accepted", "part", "intent"]
        assert (len(journal.verdicts.history(name)), [each.exists() for each in files]) == (1, [False, False, True])
