"""Seeded sequences of commands, faults, jobs and edits on a small fleet, with the promises checked after each.

It knows rackctl only by its commands. A seed decides the steps. Runs that
overlap are not timed the same twice, and the promises must hold however they fall.

    python -m tests.sequences FIRST_SEED COUNT
"""

import os
import random
import re
import shlex
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from provisioning.lab import xe9680
from provisioning.lab.packages import Package
from tests.fleet import (
    drain_by_hand,
    edit_sheet,
    log_the_roles,
    resume_by_hand,
    role_runs,
    states_by_view,
    stopped_at_the_bmc,
    swap_names,
)
from tests.harness import LabInThread, finish, spawn, wait_until
from tests.rollouts import PROFILE, flashes, set_baseline

NODES, STEPS, ROUNDS_TO_RECOVER = 6, 10, 6
FAULTS = (
    *("gpu.failed", "nvlink.down", "link.fabric_down", "disk.full", "psu.failed", "link.miswired"),
    *("bmc.unreachable", "bmc.certificate_changed", "gpu.xid_once"),
)
BAD_PACKAGE, GOOD_PACKAGE = Package("bios", "2.10.1", "firmware.breaks_nvlink"), Package("bios", "2.9.0")
# A change of certificate is mended by `accept`, which the lab does not see.
ENDS_BY_A_COMMAND = ("bmc.certificate_changed",)
# An operator who has mended the node follows no advice that erases it or starts a new rollout.
WAYS_BACK = ("up", "health", "configure", "accept", "hold", "resume", "firmware skip", "firmware apply --resume")
WAYS_BACK += ("software skip", "software apply --resume")


class Sequence:
    def __init__(self, lab, seed):
        self.lab, self.chance, self.names = lab, random.Random(seed), list(lab.floor.servers)
        self.log, self.broken = [], {}
        self.seen, self.closed, self.drained_by_hand, self.silenced = set(), set(), set(), set()
        self.flashed_when_halted, self.drained_with_rackctl, self.keeps = None, set(), {}
        lab.edit(deadlines={"outage": 1, "drain": 0.3, "read_back": 2, "ssh": 10}, rollout={"soak": 0})
        lab.edit(watch={"silent_for": 0.1, "off_for": 0.1})
        log_the_roles(lab)
        lab.run("adopt", "--state", "pending", "--yes")
        self.files = {name: (lab.folder / name).read_text() for name in ("nodes.csv", PROFILE, "site.yml")}

    def expect(self, holds, promise, detail):
        if not holds:
            self.broken.setdefault(promise, f"after step {len(self.log)}: {detail}")

    def run(self):
        steps, weights = zip(*self.WEIGHTS.items(), strict=True)
        for step in self.chance.choices(steps, weights, k=STEPS):
            # Half of the steps go to one node, so that they meet.
            name = self.chance.choice([self.names[0], self.chance.choice(self.names)])
            self.log.append(f"{step.__name__} {name}")
            step(self, name)
        self.recover()

    # Commands

    def command(self, *words):
        self.log[-1] += f" [{' '.join(words)}]"
        before = self.faults()
        result = self.lab.run(*words)
        self.check(before, result)
        return result

    def look(self, name):
        words = self.chance.choice([("health",), ("health",), ("health", "--no-bmc"), ("audit",), ("triage", name)])
        result = self.command(*words)
        if words[0] == "health" and result.status != 2:
            self.expect(result.states == self.status.states, "views agree", f"health says {result.states}")

    def up(self, _name):
        result = self.command("up", "--yes")
        left = {name: state for name, state in self.status.states.items() if state not in ("ready", "held")}
        self.expect(result.status or not left, "exit 0 means done", f"up left {left}")

    def configure(self, name):
        runs = len(role_runs(self.lab))
        result = self.command("configure", name, "--yes", *self.maybe("--in-service"))
        self.expect(result.status or role_runs(self.lab)[runs:], "exit 0 means done", "configure ran no role")

    def reimage(self, name):
        installs, was_begun = (
            self.lab.server(name).history.installs,
            self.status_of(name)["step"] in ("configure", "verify"),
        )
        result = self.command("reimage", name, "--yes", *self.maybe("--in-service"))
        is_done = self.lab.server(name).history.installs > installs or was_begun
        self.expect(result.status or is_done, "exit 0 means done", "reimage installed nothing")

    def power(self, name):
        action = self.chance.choice(["off", "cycle"])
        if self.command("bmc", "power", action, name, "--yes", *self.maybe("--in-service")).status == 0:
            self.settle()

    def hold(self, name):
        self.command("hold", name, "--yes", *self.maybe("--release"))

    def accept(self, name):
        """The operator vouches for a new certificate, which the referee must be told."""
        self.lab.server(name).faults.pop("bmc.certificate_changed", None)
        self.command("accept", name, "--yes")

    def watch(self, name):
        """Half of the passes that act are killed, some way into their work."""
        scheduler, acts = self.lab.floor.scheduler, self.chance.random() < 0.8
        drained, posts, faults = set(scheduler.drained()), self.posts(), self.faults()
        was_well = {each for each, node in self.lab.run("status").nodes.items() if node["state"] == "ready"}
        was_well &= {each for each in self.names if self.lab.server(each).system_is_up} - {of for of, _ in faults}
        if acts and self.chance.random() < 0.5:
            self.interrupt(name, "watch", "--once", "--act", kills=True)
        self.command("watch", "--once", *["--act"] * acts)
        self.settle()
        now_drained, booted = set(scheduler.drained()), {each for each, count in self.posts() - posts}
        self.expect(acts or (now_drained, booted) == (drained, set()), "watch alone changes no node", now_drained)
        self.expect(not (touched := was_well & (booted | now_drained - drained)), "watch leaves the well", touched)
        broken = {each for each in drained - now_drained if set(self.faults_of(each)) - self.silenced}
        self.expect(not broken, "watch resumes no broken node", broken)

    def posts(self):
        return {(name, self.lab.server(name).history.posts) for name in self.names}

    def reset_the_breaker(self, _name):
        self.command("watch", "--reset-breaker", "--yes")

    def drain_with_rackctl(self, name):
        result = self.command("drain", name, "--reason", "a test", "--yes")
        is_drained = name in self.lab.floor.scheduler.drained()
        self.expect(result.status or is_drained, "exit 0 means done", "drain left it in service")
        self.drained_with_rackctl |= {name} if result.status == 0 else set()

    def resume(self, name):
        self.drained_with_rackctl.discard(name)
        result = self.command("resume", name, "--yes", *self.maybe("--no-load"))
        is_back = name not in self.lab.floor.scheduler.drained() and self.status.states[name] in ("ready", "held")
        self.expect(result.status or is_back, "exit 0 means done", "resume left it out")

    def rotate_passwords(self, name):
        """The old password stays in site.yml, so some BMCs have one and some the other."""
        (self.lab.folder / "lab/new-password").write_text("a-new-password-1")
        self.lab.edit(bmc={"new_password": {"file": "lab/new-password"}})
        self.keeps = {"bmc": {"new_password": {"file": "lab/new-password"}}}
        if self.chance.random() < 0.5:
            self.interrupt(name, "bmc", "password", name, "--yes", kills=True)
        result = self.command("bmc", "password", name, "--yes")
        is_new = self.lab.bmc(name).login[1] == "a-new-password-1"
        self.expect(result.status or is_new, "exit 0 means done", "the password is the old one")

    def back_up_and_restore(self, _name):
        """At once, since a fault that is found after a backup is rightly lost with the journal."""
        archive, drained = self.lab.folder.parent / f"backup-{len(self.log)}", self.lab.floor.scheduler.drained()
        self.command("site", "backup", "--out", str(archive))
        if self.command("site", "restore", str(archive), "--yes").status == 0:
            self.drained_by_hand |= set(drained) - self.drained_with_rackctl

    def rename(self, name):
        """There and back, since the lab knows its servers by name."""
        before = self.lab.run("status").nodes[name]
        if self.lab.run("site", "rename", name, "renamed", "--live", "--yes").status == 2:
            return
        self.lab.run("site", "rename", name, "renamed", "--live", "--yes")
        self.command("site", "rename", "renamed", name, "--live", "--yes")
        after = self.status.nodes[name]
        self.expect(after["state"] == before["state"], "a rename keeps the state", f"{before} became {after}")

    def start_to_retire(self, name):
        """A node that runs a job is never retired, so the sheet keeps its rows."""
        if "node.runs_job" in self.lab.server(name).faults:
            result = self.command("site", "retire", name, "--yes")
            self.expect(result.status, "exit 0 means done", "a node with a job was retired")
            self.command("site", "retire", name, "--cancel", "--yes")

    def roll_out(self, name):
        package, other = self.chance.choice([GOOD_PACKAGE, BAD_PACKAGE]), self.chance.choice(self.names)
        set_baseline(self.lab, package)
        if self.lab.run("firmware", "plan", name, other, "--max-unavailable", str(NODES)).status == 2:
            return
        if self.chance.random() < 0.3:
            self.interrupt(name, "firmware", "apply", "--yes")
            return
        result = self.command("firmware", "apply", "--yes")
        if (
            package is BAD_PACKAGE
            and self.flashed_when_halted is None
            and (result.json.get("rollout") or {}).get("halted")
        ):
            self.flashed_when_halted = self.with_the_bad_package()
        for each in result.json.get("nodes", ()):
            is_back = each.get("stage") == "done" and each["name"] not in self.lab.floor.scheduler.drained()
            faults = {fault for of, fault in self.faults() if of == each["name"] and fault not in ENDS_BY_A_COMMAND}
            self.expect(
                not (is_back and faults - self.silenced),
                "a rollout resumes no broken node",
                f"{each['name']} has {faults}",
            )

    def roll_back(self, name):
        result = self.command("firmware", "rollback", name, "--yes")
        is_back = self.lab.server(name).firmware["bios"] != BAD_PACKAGE.version
        self.expect(result.status or is_back, "exit 0 means done", "it still has the bad BIOS")

    def roll_out_a_variable(self, name):
        """The playbook has not said that it is harmless, so the rollout drains and reboots."""
        (self.lab.folder / "group_vars/all.yml").write_text(f"line_end: {len(self.log)}\n")
        if self.lab.run("software", "plan", name, self.chance.choice(self.names), "--max-unavailable", "6").status == 2:
            return
        if self.chance.random() < 0.4:
            self.interrupt(name, "software", "apply", "--yes", kills=True)
        for each in self.command("software", "apply", "--yes").json.get("nodes", ()):
            is_done = each.get("stage") == "done" and each["name"] in self.status.nodes
            self.expect(not (is_done and self.status.nodes[each["name"]]["behind"]), "exit 0 means done", each)

    def collect_logs(self, name):
        self.command("bmc", "support", name, "--yes", "--accept-dell-terms")
        self.command("bmc", "screenshot", name)

    def interrupt(self, name, *words, kills=False):
        """With Ctrl-C or SIGKILL, some way into the work on the node."""
        words = words or self.chance.choice([("up", "--yes"), ("reimage", name, "--yes")])
        self.log[-1] += f" [interrupted {' '.join(words)}]"
        traffic, before = self.lab.bmc(name).traffic, self.faults()
        moment = traffic.requests + self.chance.randrange(1, 60 if kills else 200)
        process = spawn(*words, "--site", self.lab.folder, "--json")
        wait_until(lambda: traffic.requests >= moment or process.poll() is not None, 300)
        process.kill() if kills else process.terminate()
        finish(process)
        self.settle()
        for each in self.names if kills else ():
            # As the BMC's idle timeout would, for a login whose reply never arrived.
            self.lab.bmc(each).logins.clear()
        self.check(before)

    def overlap(self, name):
        """One command stands still at its first request to the node's BMC, while the world and other commands go on."""
        first = self.chance.choice([("health",), ("health",), ("reimage", name, "--yes"), ("up", "--yes")])
        self.log[-1] += f" [{' '.join(first)} ..."
        before = self.faults()
        with stopped_at_the_bmc(self.lab, name, *first):
            self.lab.inject(name, self.chance.choice(["gpu.failed", "disk.full"]))
            runs = len(role_runs(self.lab))
            second = self.chance.choice([("health", "--no-bmc"), ("health", "--no-bmc"), ("configure", name, "--yes")])
            self.log[-1] += f" {' '.join(second)}]"
            result = self.lab.run(*second)
            if second[0] == "configure":
                self.expect(result.status or role_runs(self.lab)[runs:], "exit 0 means done", "configure ran no role")
            self.note_what_is_shown(self.lab.run("status"))
        self.check(before | self.faults())

    # The world

    def break_one(self, name):
        self.lab.inject(name, fault := self.chance.choice(FAULTS))
        self.log[-1] += f" {fault}"
        self.look(name)

    def break_most(self, name):
        for each in self.chance.sample(self.names, NODES - 1):
            self.lab.inject(each, "gpu.failed")
        self.look(name)

    def repair(self, name):
        self.lab.repair(name)
        self.seen = {each for each in self.seen if each[0] != name}

    def start_job(self, name):
        """Somebody may resume a node that rackctl has drained, to use it all the same."""
        if self.lab.server(name).system_is_up and name not in self.drained_by_hand:
            resume_by_hand(self.lab, name)
            self.drained_with_rackctl.discard(name)
            self.lab.inject(name, "node.runs_job")

    def drain(self, name):
        if name not in self.lab.floor.scheduler.drained():
            drain_by_hand(self.lab, name)
            self.drained_by_hand.add(name)

    def edit_the_sheet(self, name):
        """Only for a while: `accept` would take the mistake for a swap."""
        other = self.chance.choice([each for each in self.names if each != name])
        edits = [lambda rows: rows[name].update(service_tag="OTHER01"), lambda rows: swap_names(rows, name, other)]
        edit_sheet(self.lab, self.chance.choice(edits))
        self.command(*self.chance.choice([("up", "--yes"), ("health",), ("configure", "--yes")]))
        self.expect(self.status.states[name] != "ready", "a contradicted row is not ready", name)
        self.restore("nodes.csv")

    def edit_os_disk(self, name):
        data = next(each for each in self.lab.server(name).disks if each.slot != xe9680.OS_VOLUME)
        profile = (self.lab.folder / PROFILE).read_text()
        self.lab.edit(
            PROFILE, os_disk={"model": "*", "max_gb": 9000, "serial": self.chance.choice([data.serial, "TYPO"])}
        )
        was_running = self.lab.server(name).system_is_up
        self.reimage(name)
        self.expect(self.lab.server(name).system_is_up or not was_running, "a wrong rule stops no node", name)
        (self.lab.folder / PROFILE).write_text(profile)

    def silence(self, name):
        self.silenced = {self.chance.choice(["gpu.failed", "disk.full", "bmc.unreachable", *self.faults_of(name)])}
        everywhere = {"nodes": ",".join(self.names), "reason": "later", "until": "2999-01-01"}
        self.lab.edit(health={"silences": [everywhere | {"cause": cause} for cause in self.silenced]})
        # What the last silence hid is looked for again.
        self.seen = set()
        self.look(name)

    def break_the_playbook(self, _name):
        settings, before = (self.lab.folder / "site.yml").read_text(), self.lab.run("status").states
        (self.lab.folder / "own.yml").write_text("- hosts: [\n")
        self.lab.edit(ansible={"site_playbook": "own.yml"})
        self.command("configure", "--yes")
        self.expect(self.status.states == before, "a broken playbook blames no node", self.status.states)
        (self.lab.folder / "site.yml").write_text(settings)

    WEIGHTS = {  # noqa: RUF012
        **{
            look: 6,
            up: 3,
            configure: 3,
            reimage: 3,
            power: 3,
            hold: 1,
            accept: 1,
            roll_out: 3,
            interrupt: 1,
            overlap: 3,
        },
        **{watch: 9, reset_the_breaker: 1, drain_with_rackctl: 2, resume: 2},
        **{rotate_passwords: 1, back_up_and_restore: 1, rename: 1, start_to_retire: 2, collect_logs: 1},
        **{roll_back: 2, roll_out_a_variable: 3},
        **{break_one: 8, break_most: 1, repair: 3, start_job: 4, drain: 1},
        **{edit_the_sheet: 1, edit_os_disk: 1, silence: 2, break_the_playbook: 1},
    }

    def maybe(self, flag):
        return [flag] * self.chance.randrange(2)

    def restore(self, name):
        (self.lab.folder / name).write_text(self.files[name])

    def settle(self):
        """Until each server that is on has finished its boot."""

        def is_booting(server):
            starts_its_system = server.phase == "OutOfPOST" and server.system and not server.system_is_up
            return server.phase in ("InPOST", "AutomatedTaskExecution") or starts_its_system

        wait_until(lambda: not any(map(is_booting, self.lab.floor.servers.values())))

    def faults(self):
        return {(name, fault) for name in self.names for fault in self.faults_of(name)}

    def faults_of(self, name):
        return [fault for fault in list(self.lab.server(name).faults) if fault in FAULTS]

    def status_of(self, name):
        return self.lab.run("status").nodes[name]

    def with_the_bad_package(self):
        return {name for name, done in flashes(self.lab).items() if "bios 2.10.1" in done}

    # The promises

    def note_what_is_shown(self, result):
        for name, node in result.nodes.items():
            found = (one for each in node["findings"] for one in (each, *each.get("symptoms", ())))
            self.seen |= {
                (name, each["cause"]) for each in found if each["severity"] in ("fault", "unknown")
            } & self.faults()

    def check(self, faults_before, result=None):
        lab = self.lab
        self.expect(not (broken := lab.report()["violations"]), "the referee saw nothing", broken)
        self.expect(
            not (runs := [each for each in role_runs(lab) if each[1] and each[2]]), "no role disturbs a job", runs
        )
        self.expect(
            self.drained_by_hand <= set(lab.floor.scheduler.drained()), "another's drain stays", self.drained_by_hand
        )
        lifted = self.drained_with_rackctl - set(lab.floor.scheduler.drained())
        self.expect(not lifted, "only `resume` undoes `drain`", lifted)
        histories = {name: lab.server(name).history for name in self.names}
        erased = [name for name, each in histories.items() if each.sanitized or each.wiped - {xe9680.OS_VOLUME}]
        self.expect(not erased, "no drive is erased unasked", erased)
        if self.flashed_when_halted is not None:
            self.expect(
                self.with_the_bad_package() == self.flashed_when_halted, "a halted change is not made", flashes(lab)
            )
        tickets = lab.run("tickets", "sync", "--yes").json["tickets"]
        self.status = status = lab.run("status")
        # A command that drives a node may show what it has not stored, such as why it refused.
        if result and result.status != 2 and "nodes" in result.json and self.log[-1].endswith(("[health]", "[audit]")):
            self.note_what_is_shown(result)
        self.note_what_is_shown(status)
        self.check_views(status, tickets)
        lasting = {each for each in faults_before & self.faults() if each[1] not in ENDS_BY_A_COMMAND}
        for name, fault in self.seen & lasting:
            is_green = status.states[name] == "ready" and fault not in self.silenced
            self.expect(not is_green, "a fault that was seen stands", f"{name} is ready with {fault}")
        for ticket in (each for each in tickets if each["state"] == "closed" and each["key"] not in self.closed):
            self.closed.add(ticket["key"])
            unmended = [name for name in ticket["nodes"] if (name, ticket["cause"]) in lasting]
            self.expect(
                not unmended, "no ticket closes without its check passing", f"{ticket['key']}: {ticket['cause']}"
            )

    def check_views(self, status, tickets):
        for view, states in states_by_view(self.lab).items():
            self.expect(states == status.states, "views agree", f"{view} says {states}, and status {status.states}")
        story, own = self.lab.run("why", self.names[0], "--offline").json, status.nodes[self.names[0]]
        self.expect({key: story[key] for key in own} == own, "views agree", f"why says {story['state']}")
        ticketed = {name for each in tickets if each["state"] != "closed" for name in each["nodes"]}
        failed = {name for name, state in status.states.items() if state == "failed"}
        self.expect(failed <= ticketed, "views agree", f"{failed - ticketed} has failed and has no ticket")
        unexplained = [name for name in failed if not status.causes(name)]
        self.expect(not unexplained, "views agree", f"{unexplained} has failed without a finding")

    def recover(self):
        """After the repair, the commands that the advice names must bring every node back."""
        self.log.append("recover")
        for name in self.names:
            self.repair(name)
        for name in self.files:
            self.restore(name)
        (self.lab.folder / "group_vars/all.yml").unlink(missing_ok=True)
        self.lab.edit(**self.keeps)
        self.silenced, self.drained_with_rackctl = set(), set()
        self.command("health")
        for _ in range(ROUNDS_TO_RECOVER):
            if not (commands := dict.fromkeys(each for name in self.names for each in self.advice_for(name))):
                break
            for words in commands:
                # Going on with a rollout can break a node anew.
                for name in self.names:
                    self.repair(name)
                self.log.append("advice")
                self.command(*words, *(["--yes"] if words[0] != "health" else []))
        self.expect(
            set(self.status.states.values()) == {"ready"},
            "the advice leads to ready",
            {name: self.status.causes(name) for name in self.names},
        )
        left = [each for each in self.lab.tickets() if each[1] != "closed"]
        self.expect(not left, "the advice closes every ticket", left)
        drained = set(self.lab.floor.scheduler.drained()) - self.drained_by_hand
        self.expect(not drained, "the advice undoes our drains", drained)

    def advice_for(self, name):
        node = self.status.nodes[name]
        findings = [
            each
            for each in node["findings"]
            if each["cause"].endswith((".under_way", ".drained")) or node["state"] != "ready"
        ]
        if node["state"] == "ready" and not findings:
            return []
        story = self.lab.run("why", name, "--offline").json
        said = " ".join([story["next"], *(each["advice"] for each in findings)]).replace("NODE", name)
        named = [*re.findall(r"`(rackctl [^`]+)`", said), *story.get("retest", ())]
        commands = (each.removeprefix("rackctl ") for each in named if "--take-over" not in each)
        return [tuple(shlex.split(each)) for each in commands if each.startswith(WAYS_BACK)]


def broken_promises(folder, seed):
    """Each with the step at which it broke, and the steps."""
    with LabInThread(Path(folder, "site"), nodes=NODES, installed=True, speed=5000, seed=seed) as lab:
        sequence = Sequence(lab, seed)
        sequence.run()
    return sequence.broken, sequence.log


def _in_a_scratch_folder(seed):
    with tempfile.TemporaryDirectory() as folder:
        try:
            return broken_promises(folder, seed)
        except Exception as error:
            return {"the sequence ends": repr(error)}, []


def main(first, count):
    totals = Counter()
    with ProcessPoolExecutor(os.cpu_count() * 2) as pool:
        for seed, (broken, log) in enumerate(pool.map(_in_a_scratch_folder, range(first, first + count)), first):
            totals.update(broken.keys())
            lines = [
                *(f"  {promise}: {detail}" for promise, detail in broken.items()),
                *(f"    {at} {step}" for at, step in enumerate(log, 1)),
            ]
            print(f"seed {seed}: {'BROKEN' if broken else 'kept'}", *(lines if broken else ()), sep="\n", flush=True)
    print(f"{count} sequences.", *(f"{times} broke: {promise}" for promise, times in totals.most_common()), sep="\n")
    return bool(totals)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
