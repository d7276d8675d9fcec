"""Truncated, reordered, garbled and endless input."""

import itertools
import json
import random
import tracemalloc
from contextlib import suppress

import pytest

from provisioning.checks import registry
from provisioning.checks.base import Inspection
from provisioning.checks.kernel import judge_kernel
from provisioning.checks.kernel import log as kernel_log
from provisioning.lab import gpu_tools, load_tools, system_tools
from provisioning.model.errors import RackctlError
from provisioning.model.host import Output
from provisioning.model.profile import Profile
from tests.harness import reference
from tests.samples import explained, gist
from tests.test_explain_samples import KINDS

ODD = (
    "",
    "\x00",
    "9" * 5000,
    "-1",
    "1e999",
    "²",
    "٣",
    "null",
    "[]",
    "{}",
    "{",
    '"',
    "<",
    "&x;",
    ":",
    "N/A",
    "\n",
    "NaN",
)
PROFILE = Profile(gpus={"count": 8}, health={"nvlinks": 18, "pcie_generation": 5, "link_gbit": 400, "vbios": "9*"})


def damaged(text, chance):
    lines = text.splitlines(keepends=True)
    match chance.randrange(4):
        case 0:
            return text[: chance.randrange(len(text))]
        case 1:
            return text[chance.randrange(len(text)) :]
        case 2:
            return "".join(chance.choices(lines, k=len(lines)))
    words = text.split(" ")
    for at in chance.choices([at for at, word in enumerate(words) if word], k=chance.choice((1, 5, 50))):
        words[at] = chance.choice(ODD) + chance.choice(("", ",", words[at][1:])) + "\n" * ("\n" in words[at])
    return " ".join(words)


@pytest.mark.parametrize("folder", KINDS)
def test_explain_survives(folder):
    chance, judged = random.Random(folder), 0
    for path in sorted(reference(f"hosts/samples/{folder}").iterdir()):
        text = path.read_text()
        if folder == "sysfs-infiniband":
            text = "\n".join(f"{path}:{value}" for path, value in json.loads(text).items())
        # Whole GPUs and their bridges are in this much.
        text = text[text.index("\n15:01.0") :][:40_000] if "vvv" in path.name else text[:30_000]
        for _ in range(16):
            with suppress(RackctlError):
                findings = explained(damaged(text, chance), chance.choice((None, PROFILE))).findings
                json.dumps([each.to_json() for each in findings], ensure_ascii=False).encode()
                judged += 1
    assert judged


def test_the_probe_survives(start_lab):
    server, chance = start_lab(installed=True).server(), random.Random(1)
    tools = (gpu_tools.report, gpu_tools.nvlink_status, gpu_tools.nvlink_errors, gpu_tools.topology, gpu_tools.metrics)
    tools += tuple(
        getattr(system_tools, name) for name in ("boot", "lspci", "ports", "zpool_status", "smart", "df", "units")
    )
    texts = [*(tool(server) for tool in tools), system_tools.modules(server), system_tools.CPU]
    probes = registry.probes_of(registry.CHECKS)
    for text in texts * 4:
        # Every parser gets every tool's text.
        output = Output(0, damaged(text[:8000], chance))
        found = registry.judge(Inspection(registry.read(probes, {each.name: output for each in probes}), PROFILE))
        assert any(each.blocks for each in found)
    for _ in range(50):
        with suppress(RackctlError):
            explained(damaged(load_tools.stress(server, "", {})[1], chance))


def test_memory_does_not_grow_with_a_kernel_log():
    def peak(count):
        noise = (f"<3>[{n}.000000] {''.join(chr(103 + int(d)) for d in str(n))} failed" for n in range(count))
        floods = (f"[{n}.000000] NVRM: Xid (PCI:0000:19:00): 13, pid={n}" for n in range(count))
        tracemalloc.start()
        log = kernel_log.parse(itertools.chain(noise, floods, ["NVRM: Xid (PCI:0000:2a:00): 79, gone"]))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert gist(judge_kernel(log))[0] == ("gpu.xid", "fault", "reboot", "0000:2a:00.0")
        return most

    assert peak(8000) < 1.5 * peak(500)
