"""Slurm's jobs: what they are doing, and the steps of a requeue."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from provisioning.checks.text import quoted
from provisioning.drivers.schedulers.base import SchedulerError, output_of
from provisioning.model.errors import RackctlError
from provisioning.model.names import expand
from provisioning.model.training import Job, JobState

is_a_job_id = re.compile(r"\d{1,10}(_\d{1,7})?").fullmatch
_STATES = {
    **dict.fromkeys(("PENDING", "REQUEUED", "REQUEUE_HOLD", "SPECIAL_EXIT"), JobState.PENDING),
    "RUNNING": JobState.RUNNING,
    **dict.fromkeys(("FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "BOOT_FAIL"), JobState.FAILED),
    "COMPLETED": JobState.COMPLETED,
    **dict.fromkeys(("CANCELLED", "TIMEOUT", "DEADLINE", "PREEMPTED", "REVOKED"), JobState.ENDED),
}
_FIELDS = (
    "JobID",
    "ArrayJobID",
    "ArrayTaskID",
    "BatchHost",
    "State",
    "Reason",
    "UserName",
    "UserID",
    "RestartCnt",
    "Requeue",
    "StartTime",
    "EndTime",
    "NodeList",
    "ReqNodes",
)
_ROW = re.compile(r"(?m)^" + r"\s*([^@\n]*)@" * len(_FIELDS) + "$")
# The squeue of 22.05 prints nothing for ExcNodes.
_EXCLUDED = re.compile(r"(?m)^ +ReqNodeList=\S+ ExcNodeList=([\w.,\[\]-]+)$")
_NONE = ("", "(null)", "N/A", "n/a", "None")
_IN_A_LOGS_NAME = re.compile(r"%(\d{0,2})([%AaJjNnstux])")


class SlurmJobs:
    """An owner can put any text in a job's name or comment. So all that decides anything is asked for without them."""

    def __init__(self, via: Sequence[str], folder: Path, timeout: float) -> None:
        self._via, self._folder, self._timeout = via, folder, timeout

    def _run(self, *command: str) -> str:
        """No word has a space or a shell's sign in it, so `via` may be ssh as well as sudo."""
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SLURM_TIME"))
        }
        return output_of(
            [*self._via, "env", "SLURM_TIME_FORMAT=%s", *command], self._folder, self._timeout, environment
        )

    def _squeue(self, *options: str) -> str:
        return self._run("squeue", "--all", "--noheader", "--states=all", *options)

    def opted_in(self, word: str) -> list[str]:
        """A comment with a line break could only add the id of another job, which `job` then shows not to have it."""
        rows = re.findall(r"(?m)^(\d{1,10})@(.*)", self._squeue("--Format=JobID:0@,Comment:0"))
        return list(dict.fromkeys(job for job, comment in rows if has_word(comment, word)))

    def job(self, job_id: str) -> Job | None:
        """None once Slurm has forgotten it, which is five minutes after its end by default."""
        return self._job(job_id, is_exact=False)

    def exact_job(self, job_id: str) -> Job | None:
        """By a `Job.id`, which never means a whole array."""
        return self._job(job_id, is_exact=True)

    def _job(self, job_id: str, *, is_exact: bool) -> Job | None:
        try:
            rows = _ROW.findall(
                self._squeue(f"--jobs={job_id}", f"--Format={','.join(f'{each}:0@' for each in _FIELDS)}")
            )
            rows = [each for each in rows if each[0] == job_id] if is_exact else rows
            if len(rows) > 1:
                raise RackctlError(f"The job {job_id} is an array or has several parts. Name one, as in {job_id}_0.")
            if rows and not (is_exact or rows[0][2] in _NONE or _array_task(rows[0])):
                raise RackctlError(f"The job {job_id} is in an array, and has not started. Name a task that has.")
            shown = self._run("scontrol", "show", "job", _array_task(rows[0]) or rows[0][0]) if rows else ""
        except SchedulerError as error:
            if "Invalid job id" not in str(error):
                raise
            return None
        return _parse(rows[0], shown) if rows else None

    def requeue_and_hold(self, job: Job) -> None:
        """It would also revive a job that somebody has cancelled."""
        self._run("scontrol", "requeuehold", job.array_task or job.id)

    def keep_off(self, job: Job, nodes: Collection[str]) -> None:
        """Only while it is pending. A job that was submitted with -w would wait for ever for a drained node."""
        if required := set(job.required_nodes).intersection(nodes):
            left = ",".join(each for each in job.required_nodes if each not in required)
            self._update(job, f"ReqNodeList={left}")

    def exclude(self, job: Job, nodes: Collection[str]) -> None:
        """The new list takes the place of the owner's."""
        if set(nodes) - set(job.excluded_nodes):
            self._update(job, f"ExcNodeList={','.join(sorted({*job.excluded_nodes, *nodes}))}")

    def allow(self, job: Job, nodes: Collection[str]) -> None:
        self._update(job, f"ExcNodeList={','.join(each for each in job.excluded_nodes if each not in nodes)}")

    def release(self, job: Job) -> None:
        self._run("scontrol", "release", job.array_task or job.id)

    def start_now(self, job: Job) -> None:
        """A requeued job would otherwise wait two minutes."""
        self._update(job, "StartTime=now")

    def _update(self, job: Job, setting: str) -> None:
        self._run("scontrol", "update", f"JobId={job.array_task or job.id}", setting)


def has_word(comment: str, word: str) -> bool:
    return word in re.split(r"[\s,;]+", comment)


def _array_task(row: Sequence[str]) -> str:
    return task if is_a_job_id(task := f"{row[1]}_{row[2]}") else ""


def _filled_in(path: str, values: Mapping[str, str]) -> str:
    """`scontrol` fills in only some of the patterns that `sbatch --output` takes, and none with a width."""

    def value_of(found: re.Match[str]) -> str:
        value = values[found[2]]
        return value.zfill(min(int(found[1] or 0), 10)) if value.isdecimal() else value

    return _IN_A_LOGS_NAME.sub(value_of, path)


def _parse(row: Sequence[str], shown: str) -> Job:
    number, array, task, host, *rest = (each.strip() for each in row)
    state, reason, user, uid, restarts, requeue, start, end, *lists = rest
    values = {"%": "%", "A": array, "a": task, "J": number, "j": number, "n": "0", "s": "batch", "t": "0", "u": user}
    values |= {"N": "%N" if host in _NONE else host.partition(".")[0], "x": _value("JobName", shown)}
    try:
        lists.append(found[1] if (found := _EXCLUDED.search(shown)) else "")
        nodes, required, excluded = (() if each in _NONE else tuple(expand(each)) for each in lists)
        logs = (_filled_in(_value(key, shown), values) for key in ("StdOut", "StdErr"))
        return Job(
            id=number,
            state=_STATES.get(state, JobState.ENDING),
            state_name=quoted(state),
            user=quoted(user),
            uid=int(uid),
            name=quoted(_value("JobName", shown)),
            comment=quoted(_value("Comment", shown)),
            attempt=int(restarts),
            nodes=nodes,
            required_nodes=required,
            excluded_nodes=excluded,
            may_requeue=requeue != "0",
            is_held_by_requeue="requeue" in reason.lower() and bool(re.search("(?i)held|hold", reason)),
            reason=quoted(reason),
            started_at=float(start) if start.isdecimal() else None,
            ended_at=float(end) if end.isdecimal() else None,
            folder=_value("WorkDir", shown),
            logs=tuple(dict.fromkeys(each for each in logs if each.startswith("/") and each != "/dev/null")),
            array_task=_array_task(row),
        )
    except (ValueError, RackctlError):
        raise SchedulerError(f"what `squeue` prints of the job {quoted(number)} cannot be read") from None


def _value(key: str, shown: str) -> str:
    """Of the keys that end their lines."""
    found = re.search(rf"(?m)(?:^ +|^JobId=.* ){key}=(.*)", shown)
    return found[1].strip() if found else ""
