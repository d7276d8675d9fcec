import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from provisioning.rules.group_search import search


def searched(count, passes, size=8):
    names, rounds = [f"n{each:03}" for each in range(count)], []

    def run(groups):
        members = [name for group in groups for name in group]
        assert len(members) == len(set(members))
        assert all(2 <= len(group) <= size for group in groups)
        rounds.append(groups)
        return [passes({int(name[1:]) for name in group}) for group in groups]

    found = search(names, size, run)
    return {int(name[1:]) for name in found.culprits}, {int(name[1:]) for name in found.undecided}, rounds


@settings(max_examples=500)
@given(st.sets(st.integers(0, 47), max_size=3))
@example({0, 9, 18})
def test_up_to_3_among_48_are_named_exactly_in_3_rounds_and_25_runs(faulty):
    culprits, undecided, rounds = searched(48, faulty.isdisjoint)
    assert (culprits, undecided) == (faulty, set())
    assert len(rounds) <= 3
    assert sum(map(len, rounds)) <= 25


def test_48_nodes_are_6_groups_of_8_and_then_8_groups_of_6():
    assert [list(map(len, each)) for each in searched(48, lambda group: True)[2]] == [[8] * 6]
    assert [list(map(len, each)) for each in searched(48, {5}.isdisjoint)[2]] == [[8] * 6, [6] * 8, [8]]


@settings(max_examples=300)
@given(st.integers(2, 200), st.integers(2, 12), st.data())
def test_no_good_node_is_blamed_and_no_bad_one_passes(count, size, data):
    faulty = data.draw(st.sets(st.integers(0, count - 1), max_size=40))
    culprits, undecided, _ = searched(count, faulty.isdisjoint, size)
    assert culprits <= faulty <= culprits | undecided


@pytest.mark.parametrize(
    ("passes", "members"), [(lambda group: False, range(48)), (lambda group: not {1, 2} <= group, range(8))]
)
def test_a_failure_that_no_one_node_explains_blames_nobody(passes, members):
    assert searched(48, passes)[:2] == (set(), set(members))
