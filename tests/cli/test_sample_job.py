"""`tf_gen sample` as a long job: its batches, its ranks, and going on after an interruption."""

import numpy as np
import pytest
from PIL import Image

import tf_gen
from tests.autoregressive import random_model
from tests.support import FAMILY, finish, spawn
from tf_gen.inference import runner
from tf_gen.inference.sample_job import Request
from tf_gen.parallel.devices import Devices
from tf_gen.parallel.memory import group_limits

SAMPLING = [name for name, family in FAMILY.items() if hasattr(family.model, "sample")]


@pytest.mark.parametrize(
    "name", [x if x in ("glow", "mmd_gan") else pytest.param(x, marks=pytest.mark.slow) for x in SAMPLING]
)
def test_a_sample_depends_on_its_number_alone(name, trained):
    with tf_gen.load(trained(name).folder) as model:
        whole, tail = model.sample(5, seed=3), model.sample(3, seed=3, first=2)
    assert np.abs(whole[2:].astype(int) - tail).max() <= 1 and not np.array_equal(whole[:3], tail)


def interrupt_at(monkeypatch, stop):
    """Gives the number of the first sample of each piece that is drawn from now on."""
    firsts, draw = [], Request.draw

    def counted(request, first, count):
        if first == stop and stop not in firsts:
            firsts.append(first)
            raise KeyboardInterrupt
        firsts.append(first)
        return draw(request, first, count)

    monkeypatch.setattr(Request, "draw", counted)
    return firsts


def test_an_interrupted_job_goes_on(command, trained, monkeypatch, tmp_path):
    line = ("tf_gen", "sample", trained("glow").folder, "-n", 40, "--batch_size", 1, "-o", "a.npz")
    firsts = interrupt_at(monkeypatch, 32)
    assert command.attempt(*line).status == 130 and not (tmp_path / "a.npz").exists()
    with open("a.npz.unfinished/images.npy", "ab") as file:
        file.write(b"a piece that a kill cut short")
    assert (
        "32 unfinished samples that were drawn with other --seed" in command.attempt(*line, "--seed", 1).err
    )
    assert "other weights" in command.attempt(*line, "--weights", "ema").err

    assert "Going on from the 32 samples" in command(*line, "-o", "b.npy", "-o", "c/", "-o", "d.png").err
    assert firsts == [0, 16, 32, 32]
    assert sorted(x.name for x in tmp_path.iterdir()) == ["a.npz", "b.npy", "c", "d.png"]
    with tf_gen.load(trained("glow").folder, batch_size=1) as model:
        expected = model.sample(40)
    pictures = [np.asarray(Image.open(path)) for path in sorted((tmp_path / "c").iterdir())]
    for found in (np.load("a.npz")["arr_0"], np.load("b.npy"), pictures):
        np.testing.assert_array_equal(found, expected)


def test_damaged_unfinished_samples_are_refused(command, trained, monkeypatch, tmp_path):
    line = ("tf_gen", "sample", trained("glow").folder, "-n", 40, "--batch_size", 1, "-o", "a.npz")
    interrupt_at(monkeypatch, 16)
    command.attempt(*line)
    (tmp_path / "a.npz.unfinished" / "images.npy").write_bytes(b"cut")
    assert "are damaged" in command.attempt(*line).err


def test_the_batch_follows_the_memory_and_the_cores(monkeypatch):
    def plan(memory, cores, count, ranks=1):
        monkeypatch.setattr(runner, "host_bytes", lambda: memory)
        model.runner.devices = Devices(("/cpu:0",), threads=cores, neighbours=ranks)
        return model.sampling_plan(count, ranks)

    with random_model(channels=3) as model:
        assert plan(2**40, 1, 16) == (16, 16)
        sizes = {
            (cores, count): plan(2**40, cores, count)[0] for cores in (2, 64) for count in (1, 16, 64, 2048)
        }
        assert list(sizes.values()) == [1, 16, 32, 256, 1, 16, 16, 32]
        assert plan(2**40, 2, 50000) == (256, 512)
        size, _ = plan(2**25, 4, 50000)
        assert 1 < size < 256 and plan(2**26, 4, 50000)[0] == 2 * size
        assert plan(2**25, 1, 50000, ranks=4) == (size, size)
        assert plan(1, 2, 50000) == (1, 2)


def test_a_batch_is_the_same_to_the_bit_on_any_number_of_cores():
    def drawn(cores):
        with random_model(channels=3) as model:
            model.runner.devices = Devices(("/cpu:0",), threads=cores)
            return model.sample_floats(4)

    np.testing.assert_array_equal(drawn(1), drawn(8))


def test_a_control_groups_limits_are_found(tmp_path):
    (tmp_path / "groups").write_text("0::/slurm/job_1/step_0\n4:memory:/docker\n3:cpu:/docker\n")
    limits = {"slurm/job_1/step_0/memory.max": "max", "slurm/job_1/memory.max": 4096}
    for name, limit in {**limits, "memory/memory.limit_in_bytes": 8192}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{limit}\n")
    assert list(group_limits(tmp_path / "groups", tmp_path)) == [4096, 8192]


def test_workers_share_weights_that_are_prepared_once(monkeypatch):
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", "3")
    with random_model(channels=1) as model:
        model.sampling_batch = 2
        together = model.sample(6)
        (prepared,) = model.runner._sampler._prepared.values()
        np.testing.assert_array_equal(model.sample(2, first=4), together[4:])
        assert len(prepared) > 50 and next(iter(model.runner._sampler._prepared.values())) is prepared
        model.set_weights({name: -x for name, x in model.arrays.items()})
        assert not np.array_equal(model.sample(6), together)


@pytest.mark.slow
def test_ranks_draw_the_images_of_one_process(command, trained, tmp_path):
    line = ("sample", trained("pixelcnn").folder, "-n", 21, "--batch_size", 1)
    command("tf_gen", *line, "-o", "alone.npy")
    status, output = finish(spawn("tf_gen", *line, "-o", "ranks.npy", launcher=["mpirun", "-np", "2"]))
    assert status == 0 and output.count("Wrote 21 images") == 1, output
    np.testing.assert_array_equal(np.load("ranks.npy"), np.load("alone.npy"))


@pytest.mark.slow
def test_ranks_with_commands_of_their_own_work_apart(command, trained):
    own = ["sh", "-c", '"$@" --seed $OMPI_COMM_WORLD_RANK -o $OMPI_COMM_WORLD_RANK.npy', "sh"]
    status, output = finish(
        spawn("tf_gen", "sample", trained("glow").folder, launcher=["mpirun", "-np", "2", *own])
    )
    assert status == 0, output
    with tf_gen.load(trained("glow").folder) as model:
        for rank in (0, 1):
            np.testing.assert_array_equal(np.load(f"{rank}.npy"), model.sample(16, seed=rank))
