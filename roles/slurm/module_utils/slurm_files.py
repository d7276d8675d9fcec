"""The controller's files: what they should say, and whose jobs a change to them could end."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

HEADING = "# Managed by rackctl, which replaces this file. Set slurm_settings instead.\n"
STATE_FOLDER = "/var/lib/slurm/slurmctld"
_FIRST_WITH_CGROUP_V2 = (22, 5)
_OUR_OWN = ("nodename", "partitionname", "downnodes", "include", "slurmctldhost", "slurmctldport", "nodes")
# With another of these, slurmctld loses the running jobs or the slurmd that runs them, or may preempt them.
_FOR_EVERY_JOB = re.compile(
    r"(?!topologyplugin).*(types?|plugin|port|dir|location|user)"
    r"|clustername|slurmctldhost|authinfo|selecttypeparameters|prologflags|preemptmode|accountingstorageenforce"
)
Line = dict[str, str]


class BadSetting(Exception):
    pass


@dataclass(frozen=True)
class Config:
    """slurm.conf. The lines of nodes and partitions are by name."""

    settings: Line = field(default_factory=dict)
    nodes: dict[str, Line] = field(default_factory=dict)
    partitions: dict[str, Line] = field(default_factory=dict)

    @property
    def members(self) -> dict[str, str]:
        """The partition of each node that is in one."""
        listed = ((name, line.get("Nodes", "").strip('"')) for name, line in self.partitions.items())
        return {node: name for name, nodes in listed for node in nodes.split(",") if node}

    @property
    def fences_gpus(self) -> bool:
        return any(key.lower() == "taskplugin" and "cgroup" in value for key, value in self.settings.items())

    def on_the_way(self, new: Collection[str], states: Mapping[str, str]) -> "Config":
        """With the new nodes in no partition, where they get no job. A start would reset the partitions' `states`."""
        members, partitions = self.members, {}
        for name, line in self.partitions.items():
            nodes = ",".join(node for node, of in members.items() if of == name and node not in new)
            kept = {"State": states[name]} if name in states and "state" not in map(str.lower, line) else {}
            partitions[name] = line | kept | {"Nodes": nodes or '""'}
        return replace(self, partitions=partitions)

    def text(self) -> str:
        lines = [
            *({key: value} for key, value in self.settings.items()),
            *({"NodeName": name} | line for name, line in self.nodes.items()),
            *({"PartitionName": name} | line for name, line in self.partitions.items()),
        ]
        return HEADING + "".join(" ".join(f"{key}={value}" for key, value in each.items()) + "\n" for each in lines)


def parse(text: str) -> Config:
    """Of what `Config.text` wrote."""
    config = Config()
    for row in text.splitlines():
        line = {} if row.startswith("#") else dict(re.findall(r'(\w+)=("[^"]*"|\S*)', row))
        if "NodeName" in line:
            config.nodes[line.pop("NodeName")] = line
        elif "PartitionName" in line:
            config.partitions[line.pop("PartitionName")] = line
        else:
            config.settings.update(line)
    return config


def _with_those_of_the_site(ours: Line, theirs: Any, variable: str) -> Line:
    if not isinstance(theirs, dict):
        raise BadSetting(f"{variable} must be names with their values, as in {{MaxTime: 7-0}}")
    line = {key: value for key, value in ours.items() if key.lower() not in map(str.lower, map(str, theirs))}
    spelled = {key.lower(): key for key in ours}
    for key, value in ((str(key), value) for key, value in theirs.items()):
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*", key) or key.lower() in _OUR_OWN:
            raise BadSetting(f"{variable} cannot set {key!r}: it is no plain name, or comes from site.yml")
        if value is not None:
            line[spelled.get(key.lower(), key)] = _value(value, f"{variable}: {key}")
    return line


def _value(value: Any, place: str) -> str:
    if isinstance(value, bool):
        return "YES" if value else "NO"
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    if isinstance(value, dict) or not text or not text.isprintable() or re.search(r'["\\#]', text):
        raise BadSetting(f"{place} must be one line of text, with no double quote, backslash or #")
    return f'"{text}"' if " " in text else text


def _settings(host: str, port: int, version: str, *, has_topology: bool) -> Line:
    has_cgroups = tuple(map(int, re.findall(r"\d+", version.rpartition(":")[2])[:2])) >= _FIRST_WITH_CGROUP_V2
    return {
        "ClusterName": "cluster",
        "SlurmctldHost": host,
        "SlurmctldPort": str(port),
        "SlurmctldParameters": "enable_configless",
        "SlurmUser": "slurm",
        "StateSaveLocation": STATE_FOLDER,
        "SlurmdSpoolDir": "/var/lib/slurm/slurmd",
        "ProctrackType": "proctrack/cgroup" if has_cgroups else "proctrack/linuxproc",
        "TaskPlugin": "task/cgroup,task/affinity" if has_cgroups else "task/affinity",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core_Memory",
        "GresTypes": "gpu",
        "MpiDefault": "none",
        # RDMA needs more than the login host's limit.
        "PropagateResourceLimitsExcept": "MEMLOCK",
        "ReturnToService": "1",
        "ReconfigFlags": "KeepPartState",
        # No slurmd passes a message on, so none needs a restart to learn of a new node.
        "TreeWidth": "65533",
        **({"TopologyPlugin": "topology/tree"} if has_topology else {}),
    }


def _node(node: Mapping[str, Any], address: str) -> Line:
    gres = ":".join(filter(None, ("gpu", node["gpu_type"], str(node["gpus"]))))
    return {
        "NodeAddr": address,
        "Sockets": str(node["sockets"]),
        "CoresPerSocket": str(node["cores_per_socket"]),
        "ThreadsPerCore": str(node["threads_per_core"]),
        "RealMemory": str(node["memory_mib"]),
        **({"Gres": gres} if node["gpus"] else {}),
    }


def _partition(nodes: list[Mapping[str, Any]], *, is_default: bool) -> Line:
    shares = [
        each["memory_mib"] // (each["sockets"] * each["cores_per_socket"] * each["threads_per_core"]) for each in nodes
    ]
    return {
        "Nodes": ",".join(each["name"] for each in nodes) or '""',
        "Default": "YES" if is_default else "NO",
        # A job that names no amount would otherwise take all of a node's memory.
        **({"DefMemPerCPU": str(min(shares))} if shares else {}),
    }


def wanted_config(options: Mapping[str, Any], hostname: str, present: Config) -> Config:
    """A node that waits for MAAS to give it an address keeps its old one, and with that its state in Slurm."""
    cluster, own = options["cluster"], options["partition_settings"]
    if unknown := sorted(map(str, own.keys() - cluster["partitions"])):
        raise BadSetting(
            f"slurm_partition_settings has {unknown[0]}, and site.yml has {', '.join(cluster['partitions'])}"
        )
    nodes = {
        each["name"]: _node(each, address)
        for each in cluster["nodes"]
        if (address := each["address"] or present.nodes.get(each["name"], {}).get("NodeAddr"))
    }
    partitions = {}
    for at, name in enumerate(cluster["partitions"]):
        members = [each for each in cluster["nodes"] if each["name"] in nodes and each["partition"] == name]
        ours = _partition(members, is_default=at == 0)
        partitions[name] = _with_those_of_the_site(ours, own.get(name, {}), f"slurm_partition_settings.{name}")
    host, has_topology = f"{hostname}({options['address']})", bool(cluster["switches"])
    settings = _settings(host, options["port"], options["version"], has_topology=has_topology)
    return Config(_with_those_of_the_site(settings, options["settings"], "slurm_settings"), nodes, partitions)


def files_of(config: Config, switches: list[dict[str, Any]]) -> dict[str, str | None]:
    return {
        "gres.conf": HEADING
        + "".join(_gres(name, line["Gres"]) for name, line in config.nodes.items() if "Gres" in line),
        "cgroup.conf": f"{HEADING}ConstrainCores=yes\nConstrainDevices=yes\n",
        "topology.conf": _topology(switches, config.nodes) if switches else None,
        "slurm.conf": config.text(),
    }


def _gres(name: str, gres: str) -> str:
    _, *kind, count = gres.split(":")
    devices = "0" if count == "1" else f"[0-{int(count) - 1}]"
    return f"NodeName={name} Name=gpu {''.join(f'Type={each} ' for each in kind)}File=/dev/nvidia{devices}\n"


def _topology(switches: list[dict[str, Any]], nodes: Collection[str]) -> str:
    """`switches` are lowest first. slurmctld does not start with one that is empty, or names one that is left out."""
    lines: dict[str, str] = {}
    for switch in switches:
        if own := [each for each in switch["nodes"] if each in nodes]:
            lines[switch["name"]] = f"Nodes={','.join(own)}"
        elif below := [each for each in switch["switches"] if each in lines]:
            lines[switch["name"]] = f"Switches={','.join(below)}"
    return HEADING + "".join(f"SwitchName={name} {line}\n" for name, line in lines.items())


def harmed_nodes(present: Config, wanted: Config, *, key_changes: bool) -> dict[str, list[str]]:
    """Each change that could end a job, with the nodes on which it could."""
    old, new = ({key.lower(): value for key, value in each.settings.items()} for each in (present, wanted))
    spelled = {key.lower(): key for key in (*present.settings, *wanted.settings)}
    for_all = [
        spelled[key] for key in sorted(spelled) if _FOR_EVERY_JOB.fullmatch(key) and old.get(key) != new.get(key)
    ]
    before, after = present.members, wanted.members
    staying = [name for name in before if name in wanted.nodes]
    harms = {
        **{f"change {each}": list(before) for each in (*for_all, *["the munge key"] * key_changes)},
        "remove nodes": [name for name in before if name not in wanted.nodes],
        "change what nodes are": [name for name in staying if present.nodes.get(name) != wanted.nodes[name]],
        "move nodes to another partition": [name for name in staying if before[name] != after[name]],
    }
    return {what: names for what, names in harms.items() if names}
