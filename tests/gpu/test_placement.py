"""Where the commands put their work, as the real TensorFlow decides it on the stand-in driver."""

import ctypes.util
import importlib.util
import json
import re

import pytest

from tests.gpu.stand_in import DRIVER
from tests.support import FAMILY, write_small_data

pytestmark = pytest.mark.slow
STEPS = "--preset tiny --max_steps 2"
# PixelCNN++ and Glow are deep enough for their blocks to be traced.
FLAGS = {
    "pixelcnn": "--nr_resnet 3 --data small.npz",
    "pixelsnail": "--data small.npz",
    "dual": "--data small.npz",
    "glow": "--depth 3 --data small.npz",
}
# The host takes the batch from its queue, makes seeds from the batch's key, and holds MMD-GAN's int32 counter.
HOST_WORK = {"FIFOQueueV2", "QueueDequeueV2", "Pack", "VarHandleOp", "AssignAddVariableOp"}
NO_WORK = {"NoOp", "Const", "Identity", "_Arg", "_Retval"}
# Each update's copies to the host: its logged values, and then what each tower may add. A flow's level has one
# determinant and one inverse, and each sends its status.
COPIES = {"glow": (1, 4), "glow_joint": (5, 8), "vae": (10, 1), "dual": (6, 0)}
USUAL_COPIES = (2, 0)
# The rates and the norms of the gradients come in one copy.
WATCHED_COPIES = 1
# Of the stand-in's 16 GiB.
MOST_MEBIBYTES = 1024


def graphs(entry, kind):
    found = [graph for graph in entry["graphs"] if graph["kind"] == kind]
    assert found
    return found


def assert_opened(entry, gpus):
    assert list(entry["mebibytes"]) == [str(gpu) for gpu in gpus]
    assert max(entry["mebibytes"].values()) < MOST_MEBIBYTES


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    write_small_data(folder / "small.npz", count=64, test_count=32)
    return folder


@pytest.fixture(scope="module")
def seen(host, folder):
    """All the commands in one process, since each start of TensorFlow takes seconds."""
    commands = {
        name: f"{family.trainer} {STEPS} --nr_gpu 2 --run_dir {name} {FLAGS.get(name, '')}"
        for name, family in FAMILY.items()
    }
    commands["evaluate"] = "tf_gen evaluate pixelcnn --data small.npz"
    commands["evaluate glow"] = "tf_gen evaluate glow --data small.npz"
    commands["sample"] = "tf_gen sample pixelsnail -n 2 -o snail.png"
    commands["sample pixelcnn"] = "tf_gen sample pixelcnn -n 2 -o samples.png"
    output, (entries,) = host.watch(folder, "--steps_only", *commands.values())
    return {"output": output, **dict(zip(commands, entries))}


@pytest.mark.parametrize("name", FAMILY)
def test_a_trainer_works_on_both_gpus(name, seen):
    assert_opened(seen[name], [0, 1])
    values, per_tower = COPIES.get(name, USUAL_COPIES)
    for update in graphs(seen[name], "update"):
        on_host, first, second = (update["operations"][x] for x in ("CPU:0", "GPU:0", "GPU:1"))
        # Joint Glow parts its pairs of uint8 images before they leave the host.
        assert on_host.keys() - NO_WORK <= HOST_WORK | ({"Split"} if name == "glow_joint" else set())
        assert first["Conv2DBackpropFilter"] == second["Conv2DBackpropFilter"] > 0
        assert update["sums"] == ["GPU:0"] and not any("Assign" in kind for kind in second)
        assert update["copies"] <= values + WATCHED_COPIES + 2 * per_tower


def test_glow_has_one_determinant_and_one_inverse_a_level(seen):
    (update,) = graphs(seen["glow"], "update")
    solvers = {
        k: v for k, v in update["operations"]["GPU:1"].items() if re.search("Svd|Determinant|Inverse", k)
    }
    assert solvers == {"LogMatrixDeterminant": 2, "MatrixInverse": 2}


def test_tensorflow_has_nothing_to_warn_of(seen):
    assert not re.findall(r"(?m)^[WE]\d{4} .*|.*[Cc]olocat.*|.*no usable GPU.*", seen["output"])


@pytest.mark.parametrize("name", ["evaluate", "evaluate glow"])
def test_evaluation_is_spread_over_the_gpus(name, seen):
    batches = graphs(seen[name], "batch")
    working = {device for x in batches for device, kinds in x["operations"].items() if "Conv2D" in kinds}
    assert working == {"GPU:0", "GPU:1"}
    assert all(x["operations"]["CPU:0"].keys() <= NO_WORK for x in batches)


@pytest.mark.parametrize("name", ["sample", "sample pixelcnn"])
def test_the_sampler_is_spread_over_the_gpus_and_stays_there(name, seen):
    batches = graphs(seen[name], "batch")
    busiest = [
        max(x["operations"], key=lambda device: sum(x["operations"][device].values())) for x in batches
    ]
    assert sorted(busiest) == ["GPU:0", "GPU:1"]
    for batch in batches:
        assert batch["operations"]["CPU:0"].keys() <= NO_WORK
        assert batch["copies"] == 1


@pytest.mark.horovod
def test_each_of_four_ranks_has_its_own_gpu(host, tmp_path):
    """sbatch exports the variable although nothing is bound."""
    write_small_data(tmp_path / "small.npz", count=64)
    command = f"train_glow {STEPS} {FLAGS['glow']} --run_dir run"
    launcher = ("horovodrun", "-np", "4")
    _, ranks = host.watch(
        tmp_path, "--steps_only", command, gpus=4, launcher=launcher, SLURM_GPUS_PER_TASK="1"
    )
    assert len(ranks) == 4
    for rank, (entry,) in enumerate(ranks):
        assert_opened(entry, [rank])
        assert all("Conv2D" in x["operations"]["GPU:0"] for x in graphs(entry, "update"))


def test_two_ranks_share_the_visible_gpus(host, tmp_path):
    command = f"train_mmd_gan {STEPS} --nr_gpu 2 --run_dir run"
    launcher = ("mpirun", "--bind-to", "none", "-np", "2")
    _, ranks = host.watch(
        tmp_path, "--steps_only", command, gpus=6, launcher=launcher, CUDA_VISIBLE_DEVICES="1,2,4,5"
    )
    assert_opened(ranks[0][0], [1, 2])
    assert_opened(ranks[1][0], [4, 5])


def test_a_variant_heeds_the_flag_that_chooses_gpus(host, tmp_path):
    (tmp_path / "mine.py").write_text(
        'import tf_gen\nFAMILY = tf_gen.extend.family("genegan").derive("mine")'
    )
    flags = ("--preset", "tiny", "--image_shape", 16, "--nr_gpu", 2, "--gpu", 1, "--max_steps", 0)
    assert "2 towers on /gpu:0, as 2 runs" in host.run("tf_gen", "train", "mine.py", *flags, cwd=tmp_path)[1]


@pytest.mark.parametrize(("set_up", "gpus"), [("nothing", [0, 1, 2]), ("visible", [2]), ("session", [2])])
def test_the_library_respects_its_caller(set_up, gpus, host, folder, seen):
    status, output = host.run("tests.gpu.caller", set_up, folder / "glow", gpus=3)
    assert status == 0, output
    assert_opened({"mebibytes": json.loads(re.search("opened: (.*)", output)[1])}, gpus)


@pytest.mark.parametrize(("gpus", "advice"), [(0, "check nvidia-smi"), (1, "lacks CUDA's libraries")])
def test_a_driver_without_a_usable_gpu_is_reported(gpus, advice, host, tmp_path):
    if gpus and (importlib.util.find_spec("nvidia") or ctypes.util.find_library("cudnn")):
        pytest.skip("CUDA's own libraries are installed")
    (tmp_path / DRIVER).symlink_to(host.driver / DRIVER)
    flags = ("--preset", "tiny", "--data", "absent.npz")
    _, output = host.run("train_glow", *flags, gpus=gpus, cwd=tmp_path, LD_LIBRARY_PATH=str(tmp_path))
    assert "has an NVIDIA driver but no usable GPU" in output and advice in output


def test_the_doctor_notices_gpus_that_compute_nothing(host):
    status, output = host.run("tf_gen", "doctor", "--check", "mmd_gan")
    assert status == 1, output
    assert "2 (Stand-in GPU)" in output and "2 towers on /gpu:0, /gpu:1" in output
    assert re.search(r"mmd_gan +FAILED .* difference 1e\+00", output)
