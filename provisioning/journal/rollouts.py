"""The site's present rollout, and the nodes on which each firmware package has passed or failed."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from provisioning.journal.database import Database, Documents
from provisioning.model.baseline import FirmwareVersion
from provisioning.model.clock import Clock
from provisioning.model.rollout import LastChange, Rollout, RolloutNode, RolloutPlan, RolloutStage


class Rollouts:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database, self._clock = database, clock
        self._nodes = Documents(database, RolloutNode, "rollout_node")
        self._of_software = Documents(database, LastChange, "last_software_change")
        self._of_the_bmc = Documents(database, LastChange, "last_bmc_change")
        self._packages = Documents(database, FirmwareVersion, "known_package")

    def keep_package(self, profile: str, package: FirmwareVersion) -> None:
        self._packages.set(f"{profile}\n{package.checksum or package.package}", package)

    def kept_packages(self, profile: str) -> list[FirmwareVersion]:
        """Another model's BIOS can have the same name and version."""
        return [each for key, each in self._packages.by_node().items() if key.startswith(f"{profile}\n")]

    def present(self) -> Rollout | None:
        rows = self._database.run("SELECT * FROM rollout")
        if not rows:
            return None
        plan = self._database.load(RolloutPlan, rows[0]["plan"], "the rollout")
        return Rollout(plan, self.nodes(), rows[0]["halted"], rows[0]["failures_accepted"])

    def begin(self, plan: RolloutPlan) -> None:
        with self._database.transaction():
            if earlier := self.present():
                kept = self._of_software if earlier.plan.kind == "software" else self._of_the_bmc
                for name, made in earlier.changes_made().items():
                    kept.set(name, made)
            self._database.run("DELETE FROM rollout")
            self._nodes.clear()
            text = plan.model_dump_json(by_alias=True, exclude_none=True)
            self._database.run("INSERT INTO rollout (plan) VALUES (?)", text)
            for name in plan.group_by_node:
                self.set_node(RolloutNode(name))

    def forget(self) -> None:
        """The present rollout, and that any package has passed. Failures and halts stay."""
        with self._database.transaction():
            self._database.run("DELETE FROM rollout")
            self._database.run("DELETE FROM canaries WHERE passed")
            for each in (self._nodes, self._of_software, self._of_the_bmc):
                each.clear()

    def last_changes(self, *, of_software: bool) -> dict[str, LastChange]:
        """By node. Otherwise those of firmware or BIOS values."""
        present, kept = self.present(), self._of_software if of_software else self._of_the_bmc
        is_of_that_kind = present is not None and (present.plan.kind == "software") == of_software
        return kept.by_node() | (present.changes_made() if present and is_of_that_kind else {})

    def nodes(self) -> tuple[RolloutNode, ...]:
        return tuple(self._nodes.all())

    def node(self, name: str) -> RolloutNode | None:
        return self._nodes.get(name)

    def set_node(self, entry: RolloutNode) -> None:
        with self._database.transaction():
            before = self.node(entry.name)
            since = before.since if before and before.stage is entry.stage else self._clock.now()
            self._nodes.set(entry.name, replace(entry, since=since))

    def halted(self) -> str | None:
        return next((row["halted"] for row in self._database.run("SELECT halted FROM rollout")), None)

    def halt(self, reason: str) -> None:
        self._database.run("UPDATE rollout SET halted = ? WHERE halted IS NULL", reason)

    def earlier_halts(self) -> dict[str, str]:
        """The reason by the change, for rollouts that another has replaced."""
        return {row["change"]: row["reason"] for row in self._database.run("SELECT * FROM halted_changes")}

    def set_earlier_halts(self, halts: Mapping[str, str]) -> None:
        with self._database.transaction():
            self._database.run("DELETE FROM halted_changes")
            for pair in halts.items():
                self._database.run("INSERT INTO halted_changes VALUES (?, ?)", *pair)

    def go_on(self) -> None:
        with self._database.transaction():
            failures = sum(each.stage is RolloutStage.FAILED for each in self.nodes())
            self._database.run("UPDATE rollout SET halted = NULL, failures_accepted = ?", failures)


def _key(package: FirmwareVersion) -> str:
    return f"{package} {package.checksum or package.package}"


class CanaryLog:
    def __init__(self, database: Database) -> None:
        self._database = database

    def record(self, profile: str, packages: Iterable[FirmwareVersion], node: str, *, passed: bool) -> None:
        for each in packages:
            self._database.run("INSERT OR REPLACE INTO canaries VALUES (?, ?, ?, ?)", profile, _key(each), node, passed)

    def forgive(self, node: str) -> None:
        """For a node that has been repaired."""
        self._database.run("DELETE FROM canaries WHERE node = ? AND NOT passed", node)

    def has_passed(self, profile: str, package: FirmwareVersion) -> bool:
        return bool(self._nodes(profile, package, passed=True))

    def failed_on(self, profile: str, package: FirmwareVersion) -> list[str]:
        return self._nodes(profile, package, passed=False)

    def _nodes(self, profile: str, package: FirmwareVersion, *, passed: bool) -> list[str]:
        statement = "SELECT node FROM canaries WHERE profile = ? AND package = ? AND passed = ?"
        return [row["node"] for row in self._database.run(statement, profile, _key(package), passed)]
