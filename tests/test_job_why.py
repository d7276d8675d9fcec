"""`job why` on real jobs' files, on damaged ones and on made-up ones."""

import json
import os
import pickle
import random
import shutil

import pytest

from provisioning.drivers.training.files import JobFiles, files_in
from provisioning.rules.training.verdict import judge_job
from tests.harness import rackctl, reference, reference_json
from tests.training_files import write_dumps, write_log

# The first blames another rank than the one that was changed, and the second names only a process.
NOT_SHOWN = ("logbooks/desync-report.log", "logbooks/stuck-in-kernel.txt")


def why(*paths):
    return judge_job(JobFiles(files_in(paths)).read())


def cases():
    return {name: each for name, each in reference_json("training/expected.json").items() if "fault-trace" not in name}


def ranks(workers):
    return sorted({each.rank for each in workers} - {None})


def hosts(workers):
    return sorted({each.host for each in workers} - {None})


def test_every_culprit_that_the_files_show_is_named_and_nobody_else():
    for name, expected in cases().items():
        verdict = why(reference(f"training/{name}"))
        named = (*verdict.culprits, *verdict.suspects)
        culprits = ([], []) if name in NOT_SHOWN else (expected["culprit_ranks"], expected["culprit_hosts"])

        assert (ranks(verdict.culprits), hosts(verdict.culprits)) == culprits, name
        assert name in NOT_SHOWN or verdict.failure_class in (expected["class"], expected.get("also_class")), name
        assert set(expected.get("suspect_ranks", ())) <= set(ranks(named)), name
        assert set(expected.get("suspect_hosts", ())) <= set(hosts(named)), name
        assert set(expected.get("not_ranks", ())).isdisjoint(ranks(named)), name
        assert set(expected.get("not_hosts", ())).isdisjoint(hosts(named)), name
        if expected["class"] == "software" or expected["basis"] in ("open", "healthy"):
            assert verdict.faulty_hosts == [], name


def damaged(content, dice):
    at, length = dice.randrange(len(content)), dice.choice((1, 20, 2000))
    return dice.choice(
        (
            content[:at],
            content[at:],
            content[:at] + content[at + length :],
            content[:at] + dice.randbytes(length) + content[at + length :],
            content[:at] + b"9" * length + content[at:],
            b"\n".join(dice.sample(lines := content.split(b"\n"), len(lines))),
        )
    )


@pytest.mark.parametrize("seed", range(3))
def test_damage_crashes_no_reader_and_blames_no_hardware(seed, tmp_path):
    dice = random.Random(seed)
    for number, (name, expected) in enumerate(cases().items()):
        source, copy = reference(f"training/{name}"), tmp_path / str(number)
        copy.mkdir()
        for each in files_in([source]):
            content, target = each.read_bytes(), copy / (each.relative_to(source) if source.is_dir() else each.name)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(
                damaged(content, dice) if content and (each == source or dice.random() < 0.5) else content
            )

        verdict = why(copy)

        assert verdict.faulty_hosts == [] or "hardware" in (expected["class"], expected.get("also_class")), name


def test_the_command_needs_no_site_and_explain_gives_the_same(tmp_path):
    shutil.copytree(reference("training/gloo-jobs/bad-batch"), tmp_path / "job")

    result = rackctl("job", "why", "job", "--json", cwd=tmp_path)

    assert (result.status, result.json["class"]) == (1, "software")
    assert (result.json["culprits"], len(list(tmp_path.iterdir()))) == ([{"rank": 1, "host": "gpu001"}], 1)
    assert "mat1 and mat2 shapes" in result.json["first_error"]
    assert rackctl("job", "why", reference("training/gloo-jobs/healthy"), cwd=tmp_path).status == 0
    explained = rackctl("explain", reference("training/threads/cuda-oom-rank62.log"), "--json", cwd=tmp_path)
    assert [(each["cause"], each["part"]) for each in explained.json["findings"]] == [("job.gpu_oom", "rank 62")]
    missing, by_id = (rackctl("job", "why", each, "--json", cwd=tmp_path) for each in ("gone.log", "4711"))
    assert (missing.status, by_id.status, "gone.log does not exist" in missing.json["error"]) == (2, 2, True)


def test_a_pickle_is_not_run_and_a_jobs_text_stays_text(tmp_path):
    class Code:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write_dumps(folder := tmp_path / "job", 16, 20, late=11)
    (folder / "rank_3").write_bytes(pickle.dumps({"entries": [Code()]}, protocol=2))
    (tmp_path / "secret").write_text("[rank5]: ValueError: not the job's\n")
    (folder / "linked.log").symlink_to(tmp_path / "secret")

    verdict = why(folder)

    assert (ranks(verdict.culprits), (tmp_path / "ran").exists()) == ([11], False)
    assert verdict.findings[1].evidence == ("rank_3: it names code, which no dump does",)
    (folder / "job.log").write_text("[rank2]: ValueError: \x1b]0;title\x07\x1b[2J bad\n")
    printed = rackctl("job", "why", folder, cwd=tmp_path).out
    assert "ValueError" in printed and "\x1b" not in printed


def test_the_one_rank_that_did_not_complain_is_a_suspect_until_the_dumps_prove_it(tmp_path):
    last = write_log(tmp_path / "slurm-1.out", 24, 100_000, late=9)
    from_the_log = why(tmp_path)
    write_dumps(tmp_path / "dumps", 24, 20, late=9)

    assert (from_the_log.culprits, ranks(from_the_log.suspects), from_the_log.last_step) == ((), [9], last)
    assert ranks(why(tmp_path).culprits) == [9]


def test_a_report_that_jq_has_sorted_reads_the_same(tmp_path):
    report = reference("training/ncclras/missing-rank.json")
    (tmp_path / report.name).write_text(json.dumps(json.loads(report.read_text()), sort_keys=True))

    assert ranks(why(tmp_path).culprits) == [1]
