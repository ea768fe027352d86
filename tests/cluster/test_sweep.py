"""What `submit` would queue, seen through --dry-run."""

import re
import shutil
import subprocess

import pytest

from gcp_train.cluster.sweep import expand, read_sweep


@pytest.fixture
def dry_run(command, tiny, tmp_path):
    def run(*flags, profile="", code=0):
        (tmp_path / "profile.yaml").write_text(profile)
        cluster = "--cluster", tmp_path / "profile.yaml", "--out", tmp_path / "runs"
        said = command("submit", "--recipe", tiny, *cluster, "--dry-run", *flags, code=code)
        assert not (tmp_path / "runs").exists()
        return said.out + said.error

    return run


def test_a_degree_multiplies_only_the_heads_that_have_one(dry_run):
    said = dry_run("--normalizer", "Legendre", "gap", "--degree", 6, 8, "--max-concurrent", 4)
    assert "9 of 9 run(s) to do: 288 steps, 9,216 images." in said
    assert "#SBATCH --array=0-8%4" in said


def test_the_profile_shapes_the_script(dry_run):
    profile = (
        "partition: gpu\naccount: lab\nqos: long\nconstraint: ib\ntime: 2-00:00:00\n"
        "gpu_type: a100\ngpus_per_node: 4\ncpus_per_rank: 6\nmemory_gb_per_rank: 30\n"
        "setup: [module load cuda]"
    )
    said = dry_run("--gpus", 8, profile=profile)
    options = (
        "partition=gpu account=lab qos=long constraint=ib time=2880 gres=gpu:a100:4 nodes=2 "
        "ntasks-per-node=4 cpus-per-task=6 mem=120G requeue"
    )
    assert {*options.split()} <= {*re.findall("^#SBATCH --(.*)", said, re.MULTILINE)}
    assert said.index("module load cuda") < said.index("\nsrun ")
    subprocess.run(["bash", "-n"], input=said[said.index("#!") :], text=True, check=True)


def test_pyxis_gets_the_image_and_every_folder(dry_run, patches, tmp_path):
    profile = "container: {image: /images/a b.sqsh, runtime: Pyxis, mounts: [/more]}"
    said = dry_run(profile=profile)
    mounts = ",".join(f"{path}:{path}" for path in (tmp_path / "runs", patches, "/more"))
    assert f"--container-image='/images/a b.sqsh' --container-mounts={mounts} env -C" in said


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--gpus", 3], "does not divide over 3"),
        (["--backbone", "test_resnet", "resnet5O"], "Unknown backbone 'resnet5O'"),
        (["--seeds", *range(1001)], "limit of 1,000"),
        (["--seeds", "0,1"], "seed cannot be '0,1'"),
        (["--out", "100%"], "with '%' in it"),
        (["--out", "/dev/null/runs"], "not a folder that you can write to"),
        (["--max-concurrent", 0], "max_concurrent cannot be"),
    ],
)
def test_mistakes_are_refused_before_the_queue(dry_run, flags, message):
    assert message in dry_run(*flags, code=1)


def test_truncated_data_is_refused_before_the_queue(dry_run, prepared, tmp_path):
    copy = shutil.copytree(prepared, tmp_path / "copy")
    (copy / "train.beton").write_bytes((copy / "train.beton").read_bytes()[:-1])
    assert "truncated" in dry_run("--data", copy, code=1)


@pytest.mark.parametrize(("table", "runs"), [(3, 120), (4, 180), (5, 60), (7, 45)])
def test_the_papers_sweeps(tmp_path, table, runs):
    for name in "cub", "aircraft", "cars", "imagenet":
        (tmp_path / name).mkdir()
    values = read_sweep(f"paper-table{table}")
    del values["max_concurrent"]
    sweep = expand(values, tmp_path)
    assert len(sweep) == runs
    assert {(each.gpus, each.batch_size) for each in sweep} == {(1, 32)}


def test_the_bare_command_means_imagenet_and_three_seeds(tmp_path):
    (tmp_path / "imagenet").mkdir()
    sweep = expand({"normalizer": "legendre", "gpus": 8}, tmp_path)
    assert [each.seed for each in sweep] == [0, 1, 2]
    assert {(each.data, each.batch_size) for each in sweep} == {(tmp_path / "imagenet", 1024)}
