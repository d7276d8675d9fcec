"""A walk that drives a BMC under the node's lease: its login, its power, and riding out outages."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from provisioning.drivers.redfish.control import Control
from provisioning.drivers.redfish.errors import BmcError
from provisioning.drivers.redfish.session import Session
from provisioning.drivers.redfish.transport import Access
from provisioning.journal.journal import Journal
from provisioning.model.errors import Cancelled, RackctlError
from provisioning.model.findings import Finding
from provisioning.model.hardware import Power
from provisioning.model.node import Node
from provisioning.model.secret import Login
from provisioning.model.status import NodeStatus
from provisioning.rules.causes import finding
from provisioning.rules.ownership import Deployment
from provisioning.site.folder import Site
from provisioning.workflows import failures
from provisioning.workflows.engine.outcomes import Failed, Halt, Outcome, Wait
from provisioning.workflows.engine.walk import Steps, Walk

_RESETS = ("On", "ForceOff", "GracefulShutdown")
_REFUSALS_TO_GIVE_UP = 3
_POLLS_BEFORE_ASKING_AGAIN = 3


@dataclass(frozen=True)
class BmcRun:
    """What the walks of one command share."""

    site: Site
    journal: Journal
    access: Access
    logins: Mapping[str, Login]
    on_status: Callable[[NodeStatus], None]

    @property
    def cancel(self) -> threading.Event:
        return self.access.cancel


class BmcWalk(Walk):
    def __init__(self, run: BmcRun, node: Node, steps: Steps, start: NodeStatus) -> None:
        super().__init__(steps, start)
        self.node, self.journal, self._on_status = node, run.journal, run.on_status
        self.limits, self.deadlines = run.site.settings.limits, run.site.settings.deadlines
        self.polling = run.site.settings.polling
        self._sheet = run.site.nodes
        self.memo = run.journal.record(node.name).memo
        ledger = run.journal.login_ledger(str(node.endpoint))
        self.session = Session(node.endpoint, run.logins[node.name], run.access, ledger)
        self.bmc = Control(self.session, self.memo.service_tag or node.service_tag)
        self._has_login_to_reclaim = ledger.left_open() is not None
        self._may_power_on = False
        self._refusals = 0

    def publish(self, status: NodeStatus) -> None:
        self._on_status(status)

    def let_go(self) -> None:
        self.session.close()
        self.journal.end_lease(self.node.name)

    def attempt(self, step: Callable[[Any], Outcome]) -> Outcome:
        """After an error the step gets a new turn, and so reads again before it writes again."""
        try:
            self._reclaim_login()
            outcome = self._sheet_contradicts_journal() or step(self)
        except Halt as halt:
            outcome = halt.outcome
        except (Cancelled, RackctlError):
            raise
        except Exception as error:
            return self._after_error(error)
        finally:
            self.session.rest()
        self.stop_clocks("outage")
        self._refusals = 0
        return outcome

    def _reclaim_login(self) -> None:
        """A new login closes the one that a killed run left. The steps that remain may need none."""
        if self._has_login_to_reclaim:
            self._has_login_to_reclaim = False
            with suppress(BmcError):
                self.bmc.service_tag()

    def _sheet_contradicts_journal(self) -> Failed | None:
        planned, seen = self.node.service_tag, self.memo.service_tag
        if planned and seen and planned.upper() != seen.upper():
            return Failed(
                [finding("identity.mismatch", f"the sheet says {planned}; the one first seen here is {seen}")]
            )
        return None

    def _after_error(self, error: Exception) -> Outcome:
        found = failures.as_finding(error)
        self.journal.log(self.node.name, "error", f"{found.cause}: {found.evidence[0]}")
        self._refusals += isinstance(error, failures.REFUSALS)
        if isinstance(error, failures.REFUSALS) and self._refusals < _REFUSALS_TO_GIVE_UP:
            # A refused request is not under way, so it need not be given time to work.
            self.stop_clocks(*_RESETS)
            return Wait(self.polling.power, f"looking again after {found.cause}")
        if isinstance(error, failures.OUTAGES) and not self.overdue("outage", self.deadlines.outage):
            return Wait(self.polling.bmc, f"waiting out {found.cause}")
        return Failed([found])

    def remember(self, **changes: Any) -> None:
        if (memo := replace(self.memo, **changes)) != self.memo:
            self.journal.set_memo(self.node.name, memo)
            self.memo = memo

    def check_before_write(self) -> None:
        """Raises Halt if the machine must be left alone."""

    @property
    def deployment(self) -> Deployment | None:
        memo = self.memo
        return Deployment(memo.system_id, memo.installation_id) if memo.deploy_requested and memo.system_id else None

    def record_sighting(self, tag: str | None, power: Power | None) -> Finding | None:
        """Keeps what must never be forgotten about a first look, whatever stops the node next."""
        with self.journal.transaction():
            if tag and (twins := self._others_with_tag(tag)):
                return finding("identity.duplicate", f"the service tag {tag} was first seen at {min(twins)}")
            found_running = self.memo.found_running or (not self.memo.seen and power is not Power.OFF)
            self.remember(service_tag=tag, seen=True, found_running=found_running)
        return None

    def _others_with_tag(self, tag: str) -> list[str]:
        names = set(self.journal.names_with_tag(tag)) - {self.node.name}
        return [node.name for node in self._sheet if node.name in names] if names else []

    def announce(self, intent: str) -> None:
        """Goes on disk before the action that it names."""
        self.journal.log(self.node.name, "intent", intent)

    def turn_off(self, how: str = "ForceOff") -> Outcome | None:
        """None once the host reads as off."""
        reason = "waiting for the power to go off"
        if (state := self.bmc.power()) is not Power.OFF:
            if writing := [job for job in self.bmc.jobs() if job.writing]:
                late = finding("bmc.job_running", f"{writing[0].id} ({writing[0].name}) is {writing[0].state}")
                return self.wait("waiting for a job of the BMC", self.polling.bmc, self.deadlines.bios_job, late)
            if state is Power.ON and self._time_to_ask(how):
                self.check_before_write()
                self.announce(f"power {how}")
                self.bmc.reset(how)
                state = self.bmc.power()
        if state is Power.OFF:
            self.stop_clocks(how, reason)
            return None
        return self.wait(reason, self.polling.power, self.deadlines.power, self._stuck(how, state))

    def turn_on(self, boot_from: str | None) -> Outcome | None:
        """None once the host reads as on. A BMC can accept On and do nothing, so it may be asked again."""
        reason = "waiting for the power to come on"
        if (state := self.bmc.power()) is Power.OFF:
            if wait := self.await_power_budget():
                return wait
            if self._time_to_ask("On"):
                self.check_before_write()
                self.announce(f"power On, booting from {boot_from or 'the boot order'}")
                if boot_from:
                    self.bmc.boot_once_from(boot_from)
                self.bmc.reset("On")
                state = self.bmc.power()
        if state is Power.ON:
            self._may_power_on = False
            self.stop_clocks("On", reason)
            return None
        return self.wait(reason, self.polling.power, self.deadlines.power, self._stuck("On", state))

    def await_power_budget(self) -> Wait | None:
        """None once the rack's limit allows the next power-on."""
        if not self._may_power_on:
            limit, window = self.limits.power_ons_per_rack, self.limits.power_on_window
            if seconds := self.journal.take_power_on((self.node.rack or "").lower(), limit, window):
                return Wait(seconds, "waiting for its turn to power on")
            self._may_power_on = True
        return None

    def _time_to_ask(self, how: str) -> bool:
        # A second press of the button could cut an orderly shutdown short.
        patience = (
            self.deadlines.power * 2 if how == "GracefulShutdown" else self.polling.power * _POLLS_BEFORE_ASKING_AGAIN
        )
        return self.due(how, patience)

    def _stuck(self, how: str, state: Power) -> Finding:
        return finding("power.stuck", f"the power is still {state} {self.deadlines.power:g} s after {how}")
