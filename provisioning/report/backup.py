"""The output of `site backup` and `site restore`."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from provisioning.model.names import fold
from provisioning.report.terminal import Output, grouped, iso_time

if TYPE_CHECKING:
    from provisioning.workflows.fleet.backup import Backup
    from provisioning.workflows.fleet.restore import Restore

_CALLED_OFF = {
    "reimage": "The reimage is called off",
    "wipe": "The data drives are not erased",
    "refit": "The refit is called off",
    "bring-up": "`up` starts afresh, and holds a node that is on or deployed",
    "rollout": "The rollout is called off",
    "BMC jobs": "Jobs may be left in the BMC, which `rackctl bmc jobs` lists",
    "remediation": "The BMC restart or AC cycle is called off",
    "retirement": "The retirement is called off, and no drive counts as erased",
    "drain": "The drain is no longer rackctl's, so resume these yourself",
}


def _left_out(files: Mapping[str, str]) -> list[str]:
    return [f"Not in the backup, since {why}: {', '.join(names)}" for why, names in grouped(files.items()).items()]


def backed_up(backup: Backup) -> Output:
    document = {"file": str(backup.path), "files": backup.files, "left_out": dict(backup.left_out)}
    return Output(document, [f"Wrote {backup.files} files to {backup.path}.", *_left_out(backup.left_out)])


def restore_plan(restore: Restore) -> Output:
    manifest, files = restore.manifest, list(map(str, restore.files))
    made = time.strftime("%Y-%m-%d at %H:%M", time.localtime(manifest.made))
    lines = [
        f"Restore {restore.folder} from the backup that {manifest.operator} made on {made}.",
        f"From the backup: {', '.join(['the journal', 'pins', 'tickets', *files])}",
        *_left_out(manifest.left_out),
    ]
    under_way = grouped((name, what) for name, of in restore.called_off.items() for what in of)
    lines += [f"{_CALLED_OFF[what]}: {fold(names)}" for what, names in under_way.items()]
    if restore.halted:
        lines.append(f"May have failed a canary since, and so waits for --go-on: {', '.join(restore.halted)}")
    document = {
        "site": str(restore.folder),
        "made": iso_time(manifest.made),
        "operator": manifest.operator,
        "files": files,
        "left_out": manifest.left_out,
        "called_off": dict(restore.called_off),
        "halted": list(restore.halted),
    }
    return Output(document, lines)


def restored(restore: Restore) -> Output:
    lines = [
        f"Restored {restore.folder}. What it replaced is in {restore.replaced_are_in}.",
        "No node counts as ready until it is checked. Next: `rackctl doctor`, then `rackctl health`.",
    ]
    return Output(restore_plan(restore).document | {"replaced": str(restore.replaced_are_in)}, lines)
