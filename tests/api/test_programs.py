"""Whole programs: the notebook in a real kernel, the one-page ablation, and a script under horovodrun."""

import gzip
import runpy
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest

import tf_gen
from tests.support import ROOT, arrays_of, finish, relative_distance, subprocess_environment
from tf_gen.data.reading import open_dataset

pytestmark = pytest.mark.slow


def test_the_notebook_runs_quietly_and_shows_its_objects(tmp_path):
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, timeout=900).execute(cwd=tmp_path, env=subprocess_environment())
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    run, _, table, model, grid = (x["data"] for x in outputs if x["output_type"] == "execute_result")
    assert all("<table>" in x["text/html"] for x in (run, table, model)) and "image/png" in grid
    assert "runs/affine" in table["text/html"]
    printed = "".join(x["text"] for x in outputs if x["output_type"] == "stream")
    assert "Finished at step" in printed
    assert not any(word in printed.lower() for word in ("tensorflow", "absl", "cuda", "warning"))


def test_the_ablation_prints_its_table(command, capsys, without_samples):
    # The built-in images are real Fashion-MNIST, and stand in for the whole set where that is not installed.
    folder, sample = Path("data/fashion_mnist"), open_dataset("sample")
    folder.mkdir(parents=True)
    for stem, images in (("train", sample.split("train")), ("t10k", sample.split("test"))):
        for name, array in (
            ("images-idx3", images[:][..., 0]),
            ("labels-idx1", images.labels.astype(np.uint8)),
        ):
            header = np.array([0x800 + array.ndim, *array.shape], ">i4").tobytes()
            (folder / f"{stem}-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))
    table = runpy.run_path(str(ROOT / "examples" / "ablation.py"))["main"](steps=2, test_images=16)
    assert {(row["family"], row["runs"]) for row in table.rows} == {("pixelcnn", 2), ("small_branches", 2)}
    assert [row["rank"] for row in table.rows] == [1, 2] and str(table) in capsys.readouterr().out


SCRIPT = """
import numpy as np, os, tf_gen
x = np.load("x.npy")
for seed in (0, 1):
    stop = [lambda row: row["step"] == 2] if os.environ["OMPI_COMM_WORLD_RANK"] == "0" else []
    run = tf_gen.train("glow", x, f"ranks{seed}", stop, seed=seed, preset="tiny", n_levels=1, depth=1)
    assert run.step == 2
"""


@pytest.mark.horovod
def test_a_script_trains_two_runs_under_horovodrun(command, data):
    np.save("x.npy", np.load(data)["x_train"])
    Path("script.py").write_text(SCRIPT)
    line = ["horovodrun", "-np", "2", sys.executable, "script.py"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    status, output = finish(subprocess.Popen(line, env=subprocess_environment(), text=True, **pipes))
    assert status == 0, output
    flags = {"seed": 1, "preset": "tiny", "n_levels": 1, "depth": 1, "nr_gpu": 2}
    tf_gen.train("glow", "x.npy", "towers", [lambda row: row["step"] == 2], **flags)
    ranks, towers = arrays_of("ranks1"), arrays_of("towers")
    keys = [key for key in towers if key != "tf_gen/state"]
    assert relative_distance([ranks[key] for key in keys], [towers[key] for key in keys]) < 1e-5
