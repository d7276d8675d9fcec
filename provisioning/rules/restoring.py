"""What a backup cannot vouch for."""

from collections.abc import Iterable

from provisioning.model.node_state import Record, Wipe
from provisioning.model.profile import Profile
from provisioning.rules.lifecycle import is_in_a_rollout


def called_off(record: Record) -> list[str]:
    """What was under way on the node, and `transitions.restored` gives up."""
    state, order = record.state, record.state.reprovision
    under_way = {
        "reimage": order and order.reinstalls,
        "wipe": order and order.wipe in (Wipe.ORDERED, Wipe.ORDERED_AGAIN),
        "refit": order and not order.reinstalls,
        "bring-up": state.claimed and not (state.was_ready or order),
        "rollout": is_in_a_rollout(record),
        "BMC jobs": state.bmc_update.is_in_a_cycle,
        "remediation": state.remediation_due,
        "retirement": state.retirement,
        "drain": state.drained or state.maintenance.drained,
    }
    return [what for what, is_so in under_way.items() if is_so]


def changes_wanted_by(profiles: Iterable[Profile]) -> set[str]:
    """In the words of a halt."""
    return {
        change
        for profile in profiles
        for change in (
            *(str(each) for each in profile.firmware if each.package),
            *(f"{name} {value}" for name, value in profile.bios.items()),
        )
    }
