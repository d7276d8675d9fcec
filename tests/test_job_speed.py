"""`job speed`: its readers, each pattern on seeded series, stragglers, and the command."""

import gzip
import random
import shlex
from contextlib import suppress
from types import SimpleNamespace

import pytest

from provisioning.drivers.training.files import JobFiles, files_in
from provisioning.model.errors import RackctlError
from provisioning.model.speed import Measure, RankComparison, Run, Series
from provisioning.model.training import Job, JobState, Worker
from provisioning.report import job_speed as report
from provisioning.rules.training.speed import judge_speed
from provisioning.rules.training.verdict import judge_job
from provisioning.workflows.jobs.speed import speed_of_files, speed_of_job
from tests.harness import rackctl, reference, wait_until
from tests.slurm import running_slurm

SEEDS = range(10)


@pytest.fixture
def read(tmp_path):
    def of_text(text, name="job.log", expected=None):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return speed_of_files([tmp_path / name], expected)

    return of_text


def lines(form, steps):
    return "".join(form.replace("STEP", str(step)) + "\n" for step in steps)


def megatron(step, seconds=2.0, batch=512):
    return (
        f" iteration {step:8}/  1000 | elapsed time per iteration (ms): {seconds * 1000:.1f} | "
        f"global batch size: {batch:5} | number of skipped iterations:   0 |\n"
    )


def bar(step, elapsed, rate, total=500):
    return f"\r  2%|▏         | {step}/{total} [{int(elapsed) // 60:02}:{int(elapsed) % 60:02}<50:17, {rate:5.2f}s/it]"


def causes(verdict):
    return [each.cause for each in verdict.findings]


def alarms(verdict):
    return [each.cause for each in verdict.findings if each.severity != "info"]


def spans(verdict):
    return [(run.steps[0], run.steps[-1], len(run.steps)) for run in verdict.series.runs]


FORMS = [
    (megatron(7).replace("       7", "STEP").rstrip(), "step_seconds", 2),
    (
        "511: [default7]: iteration STEP/ 99 | elapsed time per iteration (s): 11.18 | TFLOPs: 40.8 |",
        "step_seconds",
        11.18,
    ),
    (
        "[rank0]:INFO - \x1b[31mstep: STEP \x1b[34mtps: 5,856  \x1b[36mtflops: 339.16  \x1b[35mmfu: 34.29%\x1b[39m",
        "mfu",
        34.29,
    ),
    ("[rank0]:INFO - step: STEP  loss: 6.1  tps: 15,856  mfu: N/A", "tokens_per_second", 15856),
    ("  2%|▏  | STEP/620 [00:52<50:17,  4.95s/it]", "step_seconds", 4.95),
    ("Epoch 0:  2%|▏  | STEP/620 [1:00:52<50:17,  4.00it/s, loss=2]", "step_seconds", 0.25),
    (
        "epoch=0/micro_step=7/global_step=STEP, RunningAvgSamplesPerSec=69.2, CurrSamplesPerSec=62.5,",
        "samples_per_second",
        62.5,
    ),
    ("steps: STEP loss: 2.1 iter time (s): 1.250 samples/sec: 33.1", "step_seconds", 1.25),
    ("iteration 3/99 | global_step: STEP | train_step_timing in s: 1.5", "step_seconds", 1.5),
    ("iter STEP: loss 3.1, time 125.00ms, mfu -100.00%", "step_seconds", 0.125),
    ('{"step": STEP, "step_time_ms": 250, "loss": 1}', "step_seconds", 0.25),
    ("{'step': STEP, 'mfu': 0.41}", "mfu", 41),
    ("step: STEP  mfu: 0.90%", "mfu", 0.9),
]


@pytest.mark.parametrize(("form", "measure", "value"), FORMS)
def test_a_log_gives_its_speed(read, form, measure, value):
    found = read(lines(form, range(10, 70, 10)))
    assert (found.series.measure, found.latest, spans(found)) == (measure, pytest.approx(value), [(10, 60, 6)])


@pytest.mark.parametrize(
    ("heading", "row", "name", "measure", "value"),
    [
        ("step,seconds", "STEP,1.5", "a.csv", "step_seconds", 1.5),
        ("\ufeffStep;Step time (ms)\r", "STEP;1500,5\r", "a.csv", "step_seconds", 1.5005),
        ("My run\n\niteration\tloss\tMFU (%)", "STEP\t2\t41.5%", "a.txt", "mfu", 41.5),
        ('"Step","big-run - tps","big-run - tps__MIN"', '"STEP","5,856","1"', "a.csv", "tokens_per_second", 5856),
        ("Wall time,Step,Value", "1718000000.5,STEP,2.5", "run_iteration-time.csv", "step_seconds", 2.5),
    ],
)
def test_a_table_gives_its_speed(read, heading, row, name, measure, value):
    found = read(f"{heading}\n{lines(row, range(1, 7))}", name)
    assert (found.series.measure, found.latest, spans(found)) == (measure, pytest.approx(value), [(1, 6, 6)])
    assert causes(found) == ["speed.steady"]


def test_rows_that_are_left_out_are_told(read):
    found = read(f"step,seconds\n{lines('STEP,2', range(5))}5,fast\n6,NaN\n7,1,5\n", "a.csv")
    assert spans(found) == [(0, 4, 5)]
    assert found.findings[-1].evidence == ("a.csv: left out 2 rows without a step and a number; line 7 is '5,fast'",)


def test_a_clock_is_not_taken_for_step_times(read):
    with pytest.raises(RackctlError, match="no step times"):
        read("step,time\n" + "".join(f"{step},{step * 2}\n" for step in range(1, 30)), "a.csv")


def test_ranks_and_hosts_that_log_the_same_step_count_once(tmp_path):
    for host in ("a", "b"):
        # One rank's lines come two steps late.
        both = (megatron(step) + megatron(max(step - 2, 1), 2.01) for step in range(1, 31))
        (tmp_path / f"{host}.log.gz").write_bytes(gzip.compress("".join(both).encode()))
    assert spans(speed_of_files([tmp_path], None)) == [(1, 30, 30)]


def test_attempts_are_told_apart(read, tmp_path):
    def steps(first, last, seconds=2):
        return megatron(first, 30) + "".join(megatron(step, seconds) for step in range(first + 1, last + 1))

    found = read(steps(1, 30) + steps(21, 50) + " successfully loaded checkpoint from /x\n" + steps(51, 70))
    assert (spans(found), causes(found)) == ([(1, 30, 30), (21, 50, 30), (51, 70, 20)], ["speed.steady"])
    for number, text in ((9, steps(1, 30)), (10, steps(21, 50, 3))):
        (folder := tmp_path / f"job/attempt-{number}").mkdir(parents=True)
        (folder / "stdout.log").write_text(text)
    found = speed_of_files([tmp_path / "job"], None)
    assert (spans(found), causes(found)) == ([(1, 30, 30), (21, 50, 30)], ["speed.60_to_80_percent"])


def test_a_growing_batch_is_no_slowdown(read):
    found = read("".join(megatron(step, step // 10, step // 10 * 16) for step in range(10, 90)))
    assert (found.series.measure, causes(found)) == ("samples_per_second", ["speed.steady"])


def test_a_dip_that_the_log_explains_is_no_alarm(read):
    saving = "  saving checkpoint at iteration 1 to /x\n"
    at = (13, 20, 44, 51, 77, 90)
    text = "".join(saving * (step in at) + megatron(step, 9 if step in at else 2) for step in range(1, 100))
    assert causes(read(text)) == ["speed.regular_dips"]
    assert alarms(read(text.replace(saving, ""))) == ["speed.random_dips"]


def test_a_progress_bar_s_smoothing_and_other_bars_are_undone(read):
    text, elapsed, rate = "Loading checkpoint shards: 50%|█ | 1/2 [09:00<09:00, 540.0s/it]\n", 0, 5
    for step in range(1, 300):
        seconds = 65 if step % 70 == 0 else 5
        text += "".join(bar(each, each, 1, total=60) for each in range(1, 60)) * (step == 140)
        elapsed, rate = elapsed + seconds, 0.3 * seconds + 0.7 * rate
        text += bar(step, elapsed, rate)
    found = read(text)
    assert (spans(found), causes(found), found.latest) == (
        [(1, 299, 299)],
        ["speed.regular_dips"],
        pytest.approx(5, 0.01),
    )


def judged(shape, seed, count=600, expected=None, noise=0.004, attempts=1):
    """`shape` gives the share of 40% MFU at a step."""
    chance = random.Random(seed)
    runs = [
        Run(range(1, count), [40 * shape(step, chance) * chance.gauss(1, noise) for step in range(1, count)])
        for _ in range(attempts)
    ]
    return judge_speed(Series(Measure.MFU, runs), expected, RankComparison())


SHAPES = {
    "warm-up": (lambda step, _: min(step / 6, 1), "steady", False),
    "checkpoints": (lambda step, _: 0.2 if step % 100 == 1 else 1, "regular_dips", False),
    "shallow checkpoints": (lambda step, _: 0.7 if step % 25 == 0 else 1, "regular_dips", False),
    "and evaluation": (lambda step, _: 0.3 if step % 50 == 0 or step % 130 == 0 else 1, "regular_dips", False),
    "by the clock": (lambda step, _: 0.2 if step in (97, 190, 290, 386, 487, 580) else 1, "regular_dips", False),
    "rare": (lambda step, _: 0.15 if step in (31, 77, 260, 283, 391, 570) else 1, "random_dips", True),
    "throttled": (lambda _, chance: 0.7 if chance.random() < 0.2 else 1, "frequent_dips", True),
    "throttled in turns": (lambda step, _: 0.7 if step % 10 == 0 else 1, "frequent_dips", True),
    "throttled for a while": (lambda step, _: 0.7 if step % 31 > 25 else 1, "frequent_dips", True),
    "sinking": (lambda step, _: 1 - step / 2000, "sinking", True),
    "sawtooth": (lambda step, _: 1 - step % 200 / 800, "sinking", True),
    "noisy": (lambda _, chance: chance.uniform(0.9, 1), "noisy", True),
    "one bad GPU": (lambda step, _: 0.95 if step > 400 else 1, "slower", True),
    "a link goes bad": (lambda step, _: 0.7 if step > 333 else 1, "60_to_80_percent", True),
    "a plateau": (lambda step, _: 0.94 if 200 < step < 330 else 1, "recovered", False),
}


@pytest.mark.parametrize("expected", [None, 40])
@pytest.mark.parametrize("name", SHAPES)
def test_a_shape_is_named(name, expected):
    shape, pattern, is_alarm = SHAPES[name]
    for seed in SEEDS:
        found = judged(shape, seed, expected=expected)
        assert (found.pattern, alarms(found)) == (f"speed.{pattern}", [f"speed.{pattern}"] * is_alarm), seed


@pytest.mark.parametrize(
    ("share", "pattern"),
    [(0.06, "under_10_percent"), (0.3, "about_30_percent"), (0.6, "60_to_80_percent"), (0.8, "60_to_80_percent")],
)
def test_a_run_that_is_slow_from_its_start_needs_the_expected_speed(share, pattern):
    for seed in SEEDS:
        found = judged(lambda step, _: share * (0.2 if step % 100 == 0 else 1), seed, expected=40)
        assert causes(found) == [f"speed.{pattern}", "speed.regular_dips"]
        assert "`rackctl " in found.findings[0].advice
        blind = judged(lambda *_: share, seed)
        assert causes(blind) == ["speed.steady"]
        assert "no expected speed" in blind.findings[0].evidence[1]


def test_sinking_recovers_at_a_restart():
    found = judged(SHAPES["sinking"][0], 1, attempts=2)
    assert causes(found) == ["speed.sinking"]
    assert [each.endswith("recovered at the restart") for each in found.findings[0].evidence] == [True, False]


@pytest.mark.parametrize("count", [6, 12, 30, 100, 3000])
def test_a_sound_run_of_any_length_is_no_alarm(count):
    assert [alarms(judged(lambda *_: 1, seed, count, noise=0.01)) for seed in SEEDS] == [[]] * len(SEEDS)


def rank_table(seconds, seed=0, noise=0.01, has_stages=True):
    """Four stages of two ranks."""
    chance = random.Random(seed)
    rows = (
        f"{step},{rank},gpu{rank:03},{f'{rank // 2},' * has_stages}"
        f"{seconds(step, rank) * chance.lognormvariate(0, noise)}\n"
        for step in range(60)
        for rank in range(8)
    )
    return f"step,rank,host,{'stage,' * has_stages}compute_seconds\n{''.join(rows)}"


def named(verdict):
    return [[each.worker.rank for each in of] for of in (verdict.ranks.stragglers, verdict.ranks.suspects)]


@pytest.mark.parametrize(
    ("seconds", "how", "culprits", "suspects"),
    [
        (lambda _, rank: 1.6 if rank > 5 else 1.3 if rank == 2 else 1, {}, [2], []),
        (lambda step, rank: 1.3 if rank == 7 and step > 35 else 1, {}, [7], []),
        (lambda _, rank: 1.07 if rank == 3 else 1, {"noise": 0.005}, [], [3]),
        (lambda step, rank: 3 if rank == 1 and step % 9 == 0 else 1, {}, [], []),
        (lambda *_: 1, {"noise": 0.3}, [], []),
        (lambda _, rank: 1.6 if rank > 5 else 1, {"has_stages": False}, [], [6, 7]),
        (lambda _, rank: 1.6 if rank == 4 else 1, {"has_stages": False}, [4], []),
    ],
)
def test_a_straggler_is_slower_than_its_stage_over_many_steps(read, tmp_path, seconds, how, culprits, suspects):
    for seed in SEEDS:
        assert named(read(rank_table(seconds, seed, **how), "ranks.csv")) == [culprits, suspects], seed
    why = judge_job(JobFiles([tmp_path / "ranks.csv"]).read())
    assert why.culprits == tuple(Worker(rank, f"gpu{rank:03}") for rank in culprits)
    assert (causes(why), why.faulty_hosts) == (["job.straggler"] * len(culprits), [])


def test_equal_step_times_clear_no_rank(read):
    assert not read(rank_table(lambda *_: 1, noise=0), "ranks.csv").ranks.has_evidence


def test_a_file_for_each_rank(tmp_path):
    for rank in range(4):
        (tmp_path / f"rank{rank}.csv").write_text("step,seconds\n" + lines(f"STEP,{1 + (rank == 1)}", range(20)))
    assert named(speed_of_files([tmp_path], None)) == [[1], []]


def straggler_log(slowest, fastest, stages=None, clock=1950, count=8):
    arguments = f"  pipeline_model_parallel_size .......... {stages}\n  world_size .............. 32\n"
    line = (
        f"0: INFO | MnRtt/Rnk: 3000.00ms/{fastest} | MxRtt/Rnk: 3900.00ms/{slowest} | "
        f"MnClk/Rnk: {clock}MHz/{slowest} | MxClk/Rnk: 1980MHz/0 | MnDRtt/Rnk: 1.00ms/2 | MxDRtt/Rnk: 90.00ms/3\n"
    )
    return arguments * bool(stages) + line * count


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (straggler_log(30, 2, stages=1), [[30], []]),
        (straggler_log(30, 25, stages=4), [[30], []]),
        (straggler_log(30, 2, stages=4), [[], [30]]),
        (straggler_log(30, 2), [[], [30]]),
        (straggler_log(30, 2, clock=1200), [[30], []]),
        (straggler_log(30, 2, stages=1, count=2), [[], []]),
        (straggler_log(30, 2, stages=1) + straggler_log(9, 2, stages=1), [[9], []]),
        ("".join(straggler_log(rank, 0, clock=1200, count=1) for rank in range(1, 20)), [[], []]),
    ],
    ids=range(8),
)
def test_megatron_s_slowest_rank_counts_only_within_a_stage(read, text, expected):
    assert named(read(text)) == expected


def test_a_job_that_prints_a_table_still_has_its_error_read(tmp_path):
    error = "[rank3]: RuntimeError: CUDA error: uncorrectable ECC error encountered\n"
    (tmp_path / "job.out").write_text("step,seconds\n" + lines("STEP,2", range(9)) + error)
    assert judge_job(JobFiles([tmp_path / "job.out"]).read()).culprits == (Worker(3),)


@pytest.mark.parametrize(
    ("name", "pattern", "alarm", "culprits"),
    [
        ("step-times/deepseekv3-proxy-h100.csv", "speed.frequent_dips", ["speed.frequent_dips"], []),
        ("step-times/gpt3-15b-h100.csv", "speed.recovered", [], []),
        ("logbooks/steps-slow-gpu.log", "speed.slower", ["speed.slower"], []),
        ("logbooks/megatron-straggler.log", None, [], []),
        ("threads/steps-torchtitan.log", "speed.steady", [], []),
        ("threads/steps-hf-then-timeout.log", "speed.steady", [], []),
        ("stragglers/heavy-last-stage.csv", "speed.all_ranks_slower", [], []),
        ("stragglers/one-slow-worker.csv", "speed.steady", ["job.straggler"], [Worker(0)]),
        ("gloo-jobs/slow", "speed.slower", ["job.straggler", "speed.slower"], [Worker(2, "gpu002")]),
        ("gloo-jobs/healthy", "speed.noisy", [], []),
    ],
)
def test_real_runs(name, pattern, alarm, culprits):
    path = reference(f"training/{name}")
    found, why = speed_of_files([path], None), judge_job(JobFiles(files_in([path])).read())
    assert (found.pattern, alarms(found)) == (pattern, alarm)
    assert [each.worker for each in found.ranks.stragglers] == list(why.culprits) == culprits
    assert "job.not_understood" not in causes(why)


ODD = ("", "\0", "9" * 5000, "-1", "0", "1e999", "1e-14", "1e14", "²", "٣", "nan", '"', ",", ";", "\n", "\r", "\x1b[")


@pytest.mark.parametrize("seed", range(4))
def test_damage_crashes_nothing(read, tmp_path, seed):
    chance, verdicts = random.Random(seed), 0
    texts = [(lines(form, range(1, 30)), "job.log") for form, _, _ in FORMS]
    texts += [(straggler_log(30, 25, 4), "job.log"), (rank_table(lambda _, rank: 1 + rank % 2), "ranks.csv")]
    texts += [("step,seconds\n" + lines("STEP,2.5", range(40)), "a.csv")] * 3
    for text, name in texts * 2:
        rows = text.splitlines(keepends=True)
        if chance.random() < 0.3:
            rows[1:] = chance.sample(rows[1:], len(rows) - 1)
        damaged = list("".join(rows)[: chance.randrange(len(text) * 2)])
        for _ in range(chance.randrange(40) if damaged else 0):
            damaged[chance.randrange(len(damaged))] = chance.choice(ODD)
        with suppress(RackctlError):
            found = read("".join(damaged), name)
            verdicts += bool(report.verdict(found).lines and found.findings)
            if chance.random() < 0.2:
                report.write_page(found, name, tmp_path / "page.html")
    assert verdicts > len(texts) // 2


def test_the_command_draws_and_keeps_a_job_s_text_text(tmp_path):
    table = rank_table(lambda _, rank: 2 if rank == 2 else 1).replace("gpu002,1", "$(id)[,1")
    table = table.replace("[,1,", "[,<script>\x1b[2J,").replace("gpu003,1,", "gpu003,<script>\x1b[2J,")
    (tmp_path / "ranks.csv").write_text(table)
    shown = rackctl("job", "speed", "ranks.csv", "--expected-step-time", "1.4", "--out", "page.html", cwd=tmp_path)
    page = (tmp_path / "page.html").read_text()
    assert (shown.status, "█" in shown.out, "<polyline" in page) == (0, True, True)
    assert "of stage <script>\\x1b[2J" in shown.out
    assert "of stage &lt;script&gt;\\x1b[2J" in page
    assert "<script" not in page
    assert "$(id)" not in shown.out
    found = rackctl("job", "speed", "ranks.csv", "--expected-step-time", "1.4", "--json", cwd=tmp_path).json
    assert (found["pattern"], found["reference_is"]) == ("speed.60_to_80_percent", "expected")
    assert (found["culprits"][0]["rank"], found["share"]) == (2, pytest.approx(0.7, abs=0.02))
    assert sorted(each.name for each in tmp_path.iterdir()) == ["page.html", "ranks.csv"]


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ("job.log", 1, "speed.too_few_steps"),
        ("notes.txt", 2, "There are no step times in notes.txt"),
        ("job.log --expected-mfu 40", 2, "but no MFU"),
        ("job.log --expected-mfu 0.4", 2, "is in percent"),
        ("job.log --expected-step-time nan", 2, "cannot be nan"),
        ("job.log --expected-mfu 40 --expected-tflops 400", 2, "only one of"),
        ("job.log --out job.log", 2, "would replace"),
        ("job.log --out no/page.html", 2, "cannot be written"),
    ],
)
def test_bad_input_is_told(tmp_path, arguments, status, said):
    (tmp_path / "job.log").write_text(megatron(1))
    (tmp_path / "notes.txt").write_text("nothing to see\n")
    result = rackctl("job", "speed", *arguments.split(), cwd=tmp_path)
    assert (result.status, said in result.out + result.err) == (status, True), result.err


def test_a_job_s_log_is_joined_with_its_saved_attempts(tmp_path):
    (saved := tmp_path / "jobs/7/attempt-0").mkdir(parents=True)
    (saved / "stdout.log").write_text("".join(megatron(step) for step in range(1, 40)))
    (log := tmp_path / "slurm-7.out").write_text("".join(megatron(step, 6.5) for step in range(31, 60)))
    nodes, uid = ("gpu001", "gpu002"), log.stat().st_uid
    job = Job("7", JobState.RUNNING, "RUNNING", uid=uid, attempt=1, nodes=nodes, folder=str(tmp_path), logs=(str(log),))
    context = SimpleNamespace(
        site=SimpleNamespace(state_folder=tmp_path, nodes=()),
        journal=SimpleNamespace(jobs={}, names=SimpleNamespace(former=dict)),
        slurm_jobs=SimpleNamespace(job={"7": job}.get),
    )
    found = speed_of_job(context, "7", None)
    assert (spans(found), causes(found)) == ([(1, 39, 39), (31, 59, 29)], ["speed.about_30_percent"])
    assert "`rackctl health gpu[001-002]`" in found.findings[0].advice
    with pytest.raises(RackctlError, match="Slurm has no job 8"):
        speed_of_job(context, "8", None)


def test_a_job_is_read_through_a_real_slurm_and_nothing_is_drained(start_lab, tmp_path):
    lab = start_lab(nodes=1)
    (tmp_path / "steps").write_text("".join(megatron(step, 2 if step < 30 else 30) for step in range(1, 60)))
    with running_slurm("gpu001") as slurm:
        lab.edit(scheduler={"commands": None, "slurm": True, "via": shlex.join(slurm.via)})
        job = slurm.run(f"sbatch --parsable --chdir={tmp_path} --wrap='cat steps'")
        wait_until(lambda: slurm.run(f"squeue --noheader --states=all --jobs={job} --format=%T") == "COMPLETED")
        result = lab.run("job", "speed", job)
        assert (result.status, result.json["pattern"]) == (0, "speed.under_10_percent")
        assert "burn-in gpu001 --only rdma" in result.json["findings"][0]["advice"]
        assert slurm.state("gpu001") == "idle,none"
