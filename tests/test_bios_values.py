"""BIOS values, checked against the registries of three real servers."""

import functools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provisioning.drivers.redfish import parts
from provisioning.drivers.redfish.bios_registry import read_registry
from provisioning.drivers.redfish.server import Server
from provisioning.drivers.redfish.tree import Tree
from provisioning.lab.redfish.captured import load_tree
from provisioning.model.changes import SetBios
from provisioning.model.profile import Boot, Profile
from provisioning.rules.bios_values import check_bios, differing
from provisioning.rules.boot_port import boot_order_values
from provisioning.site import bundled, strict_yaml
from tests.harness import reference
from tests.test_redfish_session import TreeInMemory

OPEN, LOCKED, SUPERMICRO = "dell-r750-6.00.30.00", "dell-r750-7.10.30.00", "supermicro-sys821getnhr-11.01.01"


@functools.cache
def bios_of(capture):
    server = Server(Tree(TreeInMemory(load_tree(reference(f"redfish/trees/{capture}.json")))))
    return parts.bios(server), read_registry(server)


def check(capture, **wanted):
    present, registry = bios_of(capture)
    return check_bios(present, wanted, registry)


@pytest.mark.parametrize(("capture", "count"), [(OPEN, 682), (LOCKED, 687), (SUPERMICRO, 495)])
def test_the_registry_is_found_by_its_links(capture, count):
    assert len(bios_of(capture)[1].attributes) == count


@pytest.mark.parametrize(
    ("capture", "wanted", "written", "locked_for_now"),
    [
        (OPEN, {"ErrPrompt": "disabled", "BootMode": "Uefi"}, {"ErrPrompt": "Disabled"}, []),
        (OPEN, {"AssetTag": "0123"}, {"AssetTag": "0123"}, []),
        (LOCKED, {"AcPwrRcvryUserDelay": "0300"}, {"AcPwrRcvryUserDelay": 300}, []),
        (OPEN, {"PxeDev1EnDis": "Enabled", "PxeDev1Interface": "NIC.Slot.5-1"}, ..., ["PxeDev1Interface"]),
        (OPEN, {"SysProfile": "Custom", "ProcC1E": "Enabled"}, ..., ["ProcC1E"]),
        (
            OPEN,
            {"SysProfile": "PerfPerWattOptimizedOs", "ProcC1E": "Enabled"},
            {"SysProfile": "PerfPerWattOptimizedOs"},
            [],
        ),
        (
            SUPERMICRO,
            {"OptionROMMessages_002E": "keep current", "QuietBoot_002D": "False"},
            {"OptionROMMessages_002E": "Keep Current", "QuietBoot_002D": False},
            [],
        ),
    ],
)
def test_what_is_written(capture, wanted, written, locked_for_now):
    assert check(capture, **wanted) == SetBios(wanted if written is ... else written, frozenset(locked_for_now))


@pytest.mark.parametrize(
    ("capture", "wanted", "said"),
    [
        (OPEN, {"SysProfil": "Custom"}, "no such name. Did you mean 'SysProfile'?"),
        (OPEN, {"logicalproc": "Disabled"}, "Did you mean 'LogicalProc'?"),
        (OPEN, {"SysProfile": "Performance"}, "Custom. Did you mean 'PerfOptimized'?"),
        (OPEN, {"AcPwrRcvryUserDelay": "60"}, "at least 120"),
        (OPEN, {"AcPwrRcvryUserDelay": "2m"}, "not a whole number"),
        (OPEN, {"AssetTag": "x" * 64}, "length must be at most 63"),
        (OPEN, {"AssetTag": "é"}, "does not match"),
        (OPEN, {"SetupPassword": "hunter2"}, "does not belong in a profile"),
        (OPEN, {"SystemServiceTag": "ABC1234"}, "it is read-only"),
        (OPEN, {"PxeDev1Interface": "NIC.Slot.5-1"}, "read-only while PxeDev1EnDis is Disabled"),
        (OPEN, {"ProcC1E": "Enabled"}, "fixed at Disabled while SysProfile is PerfOptimized"),
        (OPEN, {"SysProfile": "PerfPerWattOptimizedOs", "ProcC1E": "Disabled"}, "fixed at Enabled"),
        (OPEN, {"ProcVirtualization": "Disabled", "ProcX2Apic": "Enabled"}, "while ProcVirtualization is Disabled"),
        (OPEN, {"SecureBoot": "Enabled", "BootMode": "Bios"}, "read-only while BootMode is Bios"),
        (LOCKED, {"SysProfile": "PerfOptimized"}, "as are 598 of the 687 values; check the iDRAC's system lockdown"),
        (SUPERMICRO, {"QuietBoot_002D": "Disabled"}, "neither true nor false"),
    ],
)
def test_what_is_refused(capture, wanted, said):
    evidence = " | ".join(each.evidence[0] for each in check(capture, **wanted))
    assert said in evidence
    assert "hunter2" not in evidence


def test_the_shipped_profile_fits_a_real_bios():
    profile = strict_yaml.load(bundled.EXAMPLE_SITE / "profiles/xe9680.yml", Profile)
    assert check(OPEN, **profile.bios) == SetBios({"ErrPrompt": "Disabled"})


@pytest.mark.parametrize(
    ("order", "written"),
    [(["NIC.*"], []), (["BOSS.*", "NIC.Http*"], []), (["Disk.*"], ["Disk.Bay.2:Enclosure.Internal.0-1"])],
)
def test_the_boot_order(order, written):
    values = boot_order_values(bios_of(OPEN)[0], Boot(ports=("*",), order=order))
    assert list(values.values()) == written
    assert not values or check(OPEN, **values) == SetBios(values)


@pytest.mark.parametrize("capture", [OPEN, LOCKED, SUPERMICRO])
def test_any_choice_is_written_as_the_registry_spells_it_or_is_refused_by_name(capture):
    present, registry = bios_of(capture)
    choices = [(name, each) for name in sorted(present) for each in registry.attributes[name].choices]

    @given(st.lists(st.sampled_from(choices), min_size=1, max_size=3))
    def holds(pairs):
        wanted = dict(pairs)
        if differing(present, wanted):
            outcome = check(capture, **wanted)
            if isinstance(outcome, SetBios):
                assert outcome.values and outcome.values.items() <= wanted.items()
            else:
                assert outcome and {each.part for each in outcome} <= set(wanted)

    holds()
