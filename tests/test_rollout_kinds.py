"""A kind of rollout that sends the BMC nothing gets the same canary, drains, halt and ticket."""

from provisioning.model.hardware import Power
from provisioning.model.rollout import NodeDiff, PlannedChange
from provisioning.rules.causes import finding
from provisioning.site.folder import load_site
from provisioning.workflows.context import Context
from provisioning.workflows.engine.outcomes import Done, Failed
from provisioning.workflows.node.task import Options
from provisioning.workflows.rollout.apply import roll_out
from provisioning.workflows.rollout.kinds import KINDS
from provisioning.workflows.rollout.planning import RolloutRequest
from tests.rollouts import assert_all_is_well, flashes, in_service


class DriverKind:
    profile_keys = frozenset()

    def __init__(self):
        self.drained_at_change = {}

    def diff(self, _context, nodes, _on_read, **_):
        change = PlannedChange.model_validate({"component": "driver", "from": "1", "to": "2"})
        return [NodeDiff(node, "XE9680", Power.ON, (change,)) for node in nodes]

    def add_to_plan(self, _context, plan, _diffs):
        return plan

    def prepare(self, _context, _plan):
        return Options(lambda _status: None)

    def updater(self, task):
        return DriverUpdater(task, self.drained_at_change)


class DriverUpdater:
    """The first node fails."""

    needs_load = False

    def __init__(self, task, changed):
        self._task, self._changed = task, changed

    def check(self):
        return None

    def apply(self):
        self._task.check_before_write()
        self._changed[self._task.node.name] = (self._task.site.folder / "lab/drained" / self._task.node.name).exists()
        return Done() if len(self._changed) > 1 else Failed([finding("firmware.not_applied", "it is still 1")])

    def is_untouched(self):
        return self._task.node.name not in self._changed

    def has_staged(self):
        return False

    def record(self, entry):
        return entry


def test_another_kind_halts_at_its_canary_and_goes_on_when_told(start_lab, monkeypatch):
    lab = in_service(start_lab, nodes=2, outdated=False)
    monkeypatch.setitem(KINDS, "bios", kind := DriverKind())

    def run(**flags):
        with Context(load_site(lab.folder)) as context:
            request = RolloutRequest("bios", context.site.nodes, {"max_unavailable": 2, "soak": 0}, **flags)
            return roll_out(context, request)[1]

    halted = run()
    assert (halted.halted, kind.drained_at_change) == ("the canary gpu001 failed", {"gpu001": True})
    assert "`rackctl bios apply NODE --go-on`" in halted.nodes[0].findings[0].advice
    assert [(state, cause) for _, state, cause in lab.tickets()] == [("open", "firmware.not_applied")]

    assert [each.stage for each in run(go_on=True).nodes] == ["failed", "done"]
    assert (kind.drained_at_change, flashes(lab)) == ({"gpu001": True, "gpu002": True}, {})
    assert_all_is_well(lab, drained=["gpu001"])
