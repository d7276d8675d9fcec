"""From the sheet, the profiles and the cabling plan to Slurm's files, and which changes to them must wait."""

import pytest
import yaml

from provisioning.journal.journal import Journal
from provisioning.model.errors import RackctlError
from provisioning.rules.fabric.switch_tree import Switch, switch_tree
from provisioning.site.folder import load_site
from provisioning.workflows.playbooks.inventory import build_inventory, service_hosts
from provisioning.workflows.playbooks.slurm_cluster import problems_with_slurm
from roles.slurm.module_utils.slurm_files import BadSetting, Config, files_of, harmed_nodes, parse, wanted_config
from tests.fabrics import link, plan_of, tree

SHEET = """name,bmc,profile,ip
gpu1,198.51.100.1,hgx,192.0.2.11
gpu2,198.51.100.2,hgx,192.0.2.12
gpu3,198.51.100.3,hgx,
cpu1,198.51.100.4,plain,192.0.2.14
store1,198.51.100.5,storage,192.0.2.15
"""
PROFILES = {
    "hgx": {"gpus": {"count": 8}, "memory_gib": 2048},
    "plain": {"gpus": {"count": 0}},
    "storage": {"memory_gib": 256},
}
CPUS = {"sockets": 2, "cores_per_socket": 56, "threads_per_core": 2}
OFFERS = {"hgx": CPUS | {"gpu_type": "h100"}, "plain": CPUS | {"memory_mib": 224000, "partition": "cpu"}}
HEAD = {"name": "head1", "address": "192.0.2.3", "roles": ["slurm"]}
SETTINGS = {"service_hosts": [HEAD], "scheduler": {"slurm": True}, "slurm": {"profiles": OFFERS}}


def site_with(folder, sheet=SHEET, **settings):
    for each in ("profiles", "group_vars"):
        (folder / each).mkdir(exist_ok=True)
    for name, profile in PROFILES.items():
        (folder / f"profiles/{name}.yml").write_text(yaml.safe_dump(profile))
    (folder / "group_vars/all.yml").write_text("slurm_munge_key: '{{ vault_key }}'\n")
    (folder / "nodes.csv").write_text(sheet)
    (folder / "site.yml").write_text(yaml.safe_dump({key: each for key, each in (SETTINGS | settings).items() if each}))
    return load_site(folder)


def cluster_of(site):
    with Journal(site.state_folder) as journal:
        return service_hosts(site, journal).hosts["head1"].variables["rackctl_slurm_cluster"]


@pytest.fixture
def cluster(tmp_path):
    return cluster_of(site_with(tmp_path))


def config_of(cluster, present=None, **options):
    usual = {"address": "192.0.2.3", "port": 6817, "version": "23.11.4", "settings": {}, "partition_settings": {}}
    return wanted_config(usual | options | {"cluster": cluster}, "head1", present or Config())


def lines(text, start):
    return [each for each in text.splitlines() if each.startswith(start)]


def test_the_files_have_the_nodes_of_the_named_profiles_that_have_an_address(tmp_path):
    (tmp_path / "cabling.csv").write_text(
        "StartDevice,StartPort,EndDevice,EndPort\n" + "".join(f"gpu{at},mlx5_0,leaf{at},Port 1\n" for at in (1, 2, 3))
    )
    cluster = cluster_of(site_with(tmp_path, fabric={"cabling": "cabling.csv"}))

    files = files_of(config_of(cluster), cluster["switches"])

    sizes = "Sockets=2 CoresPerSocket=56 ThreadsPerCore=2 RealMemory="
    assert lines(files["slurm.conf"], ("SlurmctldHost", "Topology", "NodeName", "PartitionName")) == [
        "SlurmctldHost=head1(192.0.2.3)",
        "TopologyPlugin=topology/tree",
        f"NodeName=gpu1 NodeAddr=192.0.2.11 {sizes}1992294 Gres=gpu:h100:8",
        f"NodeName=gpu2 NodeAddr=192.0.2.12 {sizes}1992294 Gres=gpu:h100:8",
        f"NodeName=cpu1 NodeAddr=192.0.2.14 {sizes}224000",
        "PartitionName=main Nodes=gpu1,gpu2 Default=YES DefMemPerCPU=8894",
        "PartitionName=cpu Nodes=cpu1 Default=NO DefMemPerCPU=1000",
    ]
    gpus = "Name=gpu Type=h100 File=/dev/nvidia[0-7]"
    assert lines(files["gres.conf"], "NodeName") == [f"NodeName=gpu1 {gpus}", f"NodeName=gpu2 {gpus}"]
    assert lines(files["topology.conf"], "SwitchName") == [
        "SwitchName=leaves1 Nodes=cpu1",
        "SwitchName=leaves2 Nodes=gpu1",
        "SwitchName=leaves3 Nodes=gpu2",
        "SwitchName=top Switches=leaves1,leaves2,leaves3",
    ]


def test_only_the_named_profiles_get_the_role_and_none_by_default(tmp_path):
    def members(site):
        with Journal(site.state_folder) as journal:
            return build_inventory(site, journal, site.nodes).groups["slurm_nodes"]

    assert members(site_with(tmp_path)) == ["gpu1", "gpu2", "gpu3", "cpu1"]
    assert members(site_with(tmp_path, slurm=None, service_hosts=None)) == []


def test_a_node_that_waits_for_a_new_address_keeps_its_old_one(tmp_path, cluster):
    waiting = cluster_of(site_with(tmp_path, SHEET.replace("192.0.2.12", "")))

    assert config_of(waiting, config_of(cluster)) == config_of(cluster)


@pytest.mark.parametrize(("version", "is_fenced"), [("21.08.5", False), ("22.05.8", True), ("1:23.11.4", True)])
def test_cgroups_are_used_only_by_a_slurm_that_knows_version_2(cluster, version, is_fenced):
    config = config_of(cluster, version=version)

    assert (config.fences_gpus, "proctrack/cgroup" in config.text()) == (is_fenced, is_fenced)


def test_the_sites_settings_replace_ours_and_are_read_back_as_written(cluster):
    settings = {"returntoservice": 2, "MpiDefault": None, "Prolog": "/etc/slurm/a b", "DebugFlags": ["Gres", "Steps"]}

    config = config_of(cluster, settings=settings, partition_settings={"cpu": {"Hidden": True}})

    assert lines(config.text(), ("Return", "return", "Mpi", "Prolog", "Debug")) == [
        "ReturnToService=2",
        'Prolog="/etc/slurm/a b"',
        "DebugFlags=Gres,Steps",
    ]
    assert (config.partitions["cpu"]["Hidden"], parse(config.text())) == ("YES", config)


@pytest.mark.parametrize(
    ("options", "saying"),
    [
        ({"settings": {"Prolog": "x\nSlurmUser=root"}}, "Prolog must be one line"),
        ({"settings": {"Prolog": 'x" SlurmUser="root'}}, "Prolog must be one line"),
        ({"settings": {"A=b C": "x"}}, "cannot set 'A=b C'"),
        ({"settings": {"nodename": "gpu9"}}, "comes from site.yml"),
        ({"partition_settings": {"mian": {}}}, "has mian, and site.yml has main, cpu"),
        ({"partition_settings": {"main": "MaxTime=1"}}, "slurm_partition_settings.main must be names"),
    ],
)
def test_a_setting_cannot_become_another(cluster, options, saying):
    with pytest.raises(BadSetting, match=saying):
        config_of(cluster, **options)


def test_new_nodes_are_first_in_no_partition_and_a_partition_stays_down(cluster):
    first = parse(config_of(cluster).on_the_way({"gpu2", "cpu1"}, {"main": "DOWN"}).text())

    assert (list(first.nodes), first.members) == (["gpu1", "gpu2", "cpu1"], {"gpu1": "main"})
    assert first.partitions["main"]["State"] == "DOWN"


EVERY_NODE = ["gpu1", "gpu2", "cpu1"]


@pytest.mark.parametrize(
    ("sheet", "settings", "harms"),
    [
        (SHEET + "gpu4,198.51.100.6,hgx,192.0.2.16\n", {"SlurmdTimeout": 600}, {}),
        (SHEET.replace("gpu2,198.51.100.2,hgx", "gpu2,198.51.100.2,storage"), {}, {"remove nodes": ["gpu2"]}),
        (SHEET.replace("192.0.2.11", "192.0.2.21"), {}, {"change what nodes are": ["gpu1"]}),
        (SHEET, {"selecttype": "select/linear"}, {"change SelectType": EVERY_NODE}),
        (SHEET, {"StateSaveLocation": "/srv/state"}, {"change StateSaveLocation": EVERY_NODE}),
    ],
    ids=["new node", "node leaves", "new address", "plugin", "state"],
)
def test_which_jobs_a_change_could_end(tmp_path, cluster, sheet, settings, harms):
    wanted = config_of(cluster_of(site_with(tmp_path, sheet)), settings=settings)

    assert harmed_nodes(config_of(cluster), wanted, key_changes=False) == harms


def test_a_new_key_could_end_every_job(cluster):
    config = config_of(cluster)

    assert harmed_nodes(config, config, key_changes=True) == {"change the munge key": EVERY_NODE}


@pytest.mark.parametrize(
    ("settings", "saying"),
    [
        ({"slurm": None}, "name the nodes' profiles under slurm.profiles"),
        ({"service_hosts": None}, "or your own as slurm.controller"),
        ({"scheduler": None}, "so that rackctl can drain and resume"),
        ({"service_hosts": [HEAD, HEAD | {"name": "head2"}]}, "to one host only"),
        ({"slurm": {"profiles": {"hgx": CPUS | {"partition": "DEFAULT"}}}}, "keeps the name"),
        ({"slurm": {"profiles": {"hgx": CPUS | {"gpu_type": "a b"}}}}, "gpu_type"),
        ({"slurm": {"profiles": {"hxg": CPUS}}}, r"has hxg, which is not in profiles/ \(there: hgx, plain, storage"),
        ({"slurm": {"profiles": {"hgx": {"sockets": 2}}}}, "needs cores_per_socket, threads_per_core"),
        ({"slurm": {"profiles": {"plain": CPUS}}}, "needs memory_mib"),
    ],
)
def test_settings_that_make_no_cluster_are_refused(tmp_path, settings, saying):
    with pytest.raises(RackctlError, match=saying):
        cluster_of(site_with(tmp_path, **settings))


def test_a_missing_key_is_found_before_any_install(tmp_path):
    site = site_with(tmp_path)
    assert list(problems_with_slurm(site)) == []

    (tmp_path / "group_vars/all.yml").unlink()

    assert [each.partition(".")[0] for each in problems_with_slurm(site)] == ["Slurm needs slurm_munge_key"]


def test_nodes_that_share_their_leaves_hang_on_one_switch():
    cabling = plan_of(tree(hosts=8, rails=4, ports=8))
    names = [f"gpu{each:03}" for each in range(8)]

    assert switch_tree(cabling, dict.fromkeys(names, ())) == [
        Switch("leaves1", tuple(names[:4])),
        Switch("leaves2", tuple(names[4:])),
        Switch("top", switches=("leaves1", "leaves2")),
    ]


def test_three_tiers_and_a_plan_with_a_former_name():
    hosts = (f"n{at} mlx5_0 - leaf{at}:1" for at in range(4))
    trunks = (f"leaf{at}:9 - spine{at // 2}:{at + 1}" for at in range(4))
    cabling = plan_of(map(link, [*hosts, *trunks, "spine0:9 - core:1", "spine1:9 - core:2"]))

    switches = switch_tree(cabling, {"n0": (), "n1": (), "n2": (), "renamed": ("N3",)})

    assert switches[3:] == [
        Switch("leaves4", ("renamed",)),
        Switch("tier2-1", switches=("leaves1", "leaves2")),
        Switch("tier2-2", switches=("leaves3", "leaves4")),
        Switch("top", switches=("tier2-1", "tier2-2")),
    ]
    assert switch_tree(cabling, {"other": ()}) == []
