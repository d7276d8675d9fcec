"""Takes a journal from format 4 to 5. It works on plain JSON, so that it stays right when the model changes."""

import json
import re
import sqlite3
from typing import Any

Json = dict[str, Any]
_BLOCKING = ("fault", "unknown")
_DOCUMENT_KINDS = {
    "dossier": "triage_snapshot",
    "fittings": "parts",
    "sighting": "versions",
    "fabric case": "fabric_case",
    "fabric memory": "fabric_memory",
}
_CHECKPOINTS = {
    "post": "booted_to_inspect",
    "conforms": "matches_profile",
    "installed": "keeps_its_system",
    "waking": "powering_on",
    "awake": "system_is_up",
}
_HISTORY_KEYS = {"standing": "latched_findings", "spells": "error_episodes"}
_RETESTS = {"rackctl health NODE --mended": "mended", "rackctl burn-in NODE": "burn_in"}
_CHANGE_KEYS = {
    "flash (.*)": r"firmware:\1",
    "set (.*)": r"bios:\1",
    r"put (.*) in (\w+) mode": r"adapter:\1=\2",
    "make a mirror on (.*)": r"storage:\1",
}


def upgrade(journal: sqlite3.Connection) -> None:
    journal.execute("CREATE TABLE halted_changes (change TEXT PRIMARY KEY, reason TEXT NOT NULL)")
    journal.execute("ALTER TABLE trials RENAME TO canaries")
    journal.execute("ALTER TABLE nodes RENAME COLUMN memo TO node_state")
    journal.executemany("UPDATE documents SET kind = ?2 WHERE kind = ?1", _DOCUMENT_KINDS.items())
    for name, text in journal.execute("SELECT node, watch FROM watches").fetchall():
        history = {_HISTORY_KEYS.get(key, key): value for key, value in _load(text).items()}
        _store(journal, "health_history", name, history)
    for row in journal.execute("SELECT * FROM rollout_nodes").fetchall():
        _store(journal, "rollout_node", row["name"], {**row, "findings": _load(row["findings"])})
    for node in journal.execute("SELECT * FROM nodes").fetchall():
        _upgrade_node(journal, node)
    journal.execute("DROP TABLE watches")
    journal.execute("DROP TABLE rollout_nodes")


def _load(text: str) -> Any:
    return json.loads(text, object_hook=lambda found: _finding(found) if "advice" in found else found)


def _finding(old: Json) -> Json:
    """Format 4 had these three only in a finding's words."""
    retest = next((retest for words, retest in _RETESTS.items() if words in old["advice"]), None)
    speeds = re.findall(r"its peers reach ([\d.e+]+)$", "\n".join(old["evidence"]), re.MULTILINE)
    is_of_several = any(line.endswith("suspect what they share") for line in old["evidence"])
    return {"retest": retest, "peer_speed": max(map(float, speeds), default=0), "is_of_several": is_of_several} | old


def _one(journal: sqlite3.Connection, query: str, name: str) -> Any:
    row = journal.execute(query, (name,)).fetchone()
    return row and _load(row[0])


def _store(journal: sqlite3.Connection, kind: str, name: str, document: Json) -> None:
    journal.execute("INSERT OR REPLACE INTO documents VALUES (?, ?, ?)", (name, kind, json.dumps(document)))


def _upgrade_node(journal: sqlite3.Connection, node: sqlite3.Row) -> None:
    name, state, findings = node["name"], _node_state(_load(node["node_state"])), _load(node["findings"])
    parts = _one(journal, "SELECT body FROM documents WHERE kind = 'parts' AND node = ?", name) or {}
    state["bmc"] = parts.get("bmc")
    state["is_configured"] = is_verified = node["step"] in ("verify", "ready")
    verdict = _one(journal, "SELECT findings FROM verdicts WHERE node = ? ORDER BY id DESC", name) or []
    history = _one(journal, "SELECT body FROM documents WHERE kind = 'health_history' AND node = ?", name) or {}
    _assign_sources(history.setdefault("latched_findings", {}), verdict, findings if is_verified else [])
    _store(journal, "health_history", name, history)
    of_a_rollout = {each["cause"] for each in state["maintenance"].get("failure", ())}
    for each in (one for one in findings if one["cause"] in of_a_rollout):
        each["is_from_check"] = False
    row = (json.dumps(state), json.dumps(findings), name)
    journal.execute("UPDATE nodes SET node_state = ?, findings = ? WHERE name = ?", row)


def _node_state(old: Json) -> Json:
    renewal, tried, due = old.pop("renewal", None) or {}, old.pop("cures", []), old.pop("cure_due", None)
    new = {
        "attempt": {_CHECKPOINTS.get(key, key.replace(" ", "_")): 1 for key in old.pop("attempt", {})},
        "bmc_update": _bmc_update(old.pop("upkeep", {})),
        "maintenance": old.pop("absence", {}),
        "remediations": tried,
        "remediation_due": due and ({"kind": tried[-1], "is_sent": True} if due == "sent" else {"kind": due}),
        "drained": renewal.pop("drained", False),
        "reprovision": _reprovision(renewal) if renewal else None,
    }
    return old | new


def _reprovision(old: Json) -> Json:
    flags = {"out_of_service": "is_withdrawn", "logs_saved": "logs_are_saved", "begun": "has_begun"}
    reached = [progress for progress, flag in flags.items() if old.pop(flag)]
    wipes, is_wiped = old.pop("wipes_data"), old.pop("is_wiped")
    wipe = "done" if is_wiped else "ordered" if wipes else "none"
    return old | {"progress": next(iter(reached), "ordered"), "wipe": wipe, "flashes": not old["reinstalls"]}


def _bmc_update(old: Json) -> Json:
    """Format 4 named a change by the words of its message."""
    if not old:
        return {}
    devices, cycle = old.pop("devices"), old.pop("round")
    if request := old["request"]:
        request["change"] = _change(request["change"], request.pop("job_kind"), request.pop("devices"))
    return old | {
        "sent": list(map(_key, old["sent"])),
        "cycle": {_key(text): _change(text, kind, devices.get(text, 0)) for text, kind in cycle.items()},
        "jobs": {job: _key(text) for job, text in old["jobs"].items()},
        "phase": old["phase"].replace(" ", "_"),
    }


def _change(text: str, job_kind: str, devices: int) -> Json:
    return {"key": _key(text), "text": text, "job_kind": job_kind, "devices": devices}


def _key(text: str) -> str:
    found = ((re.fullmatch(wording, text, re.DOTALL), key) for wording, key in _CHANGE_KEYS.items())
    return next((match.expand(key) for match, key in found if match), text)


def _assign_sources(latched: dict[str, list[Json]], verdict: list[Json], shown: list[Json]) -> None:
    """Format 4 kept the source only of the BMC's faults, of repairs and of the burn-in's findings."""
    placed = {each["cause"] for of in latched.values() for each in of}
    judged = {each["cause"] for each in verdict}
    own = [one for each in shown for one in each.get("symptoms") or [each] if one["cause"] not in judged]
    for each in (one for one in (*verdict, *own) if one["severity"] in _BLOCKING and one["cause"] not in placed):
        # Only triage and rollouts, which both read the BMC, added faults to a status beside the verdict.
        is_from_triage = each["cause"] not in judged and each["severity"] == "fault"
        source = "bmc" if each["cause"].startswith(("bmc.", "identity.")) else "triage" if is_from_triage else "host"
        latched.setdefault(source, []).append({**each, "subject": None})
    for each in shown:
        each["is_from_check"] = each["severity"] in _BLOCKING or each["cause"] in judged
