"""What `make` and `install_horovod` choose on a host with an NVIDIA driver. `make test-nccl` does the build itself."""

import os
import subprocess
import sys

import pytest

from tests.gpu import stand_in
from tests.support import ROOT, subprocess_environment
from tf_gen.cli.horovod import toolkit
from tf_gen.cli.horovod.toolkit import Driver, find_toolkit
from tf_gen.errors import UserError


@pytest.fixture(scope="module")
def on_gpu_host(tmp_path_factory):
    driver = {"LD_LIBRARY_PATH": str(stand_in.build(tmp_path_factory.mktemp("driver"))), "STAND_IN_GPUS": "2"}
    # A make that runs these tests must not pass its own variables on.
    environment = subprocess_environment() | driver | {"MAKEFLAGS": ""}
    return lambda *line: subprocess.check_output(line, cwd=ROOT, env=environment, text=True)


@pytest.mark.parametrize(
    ("given", "extras", "flag"), [([], ",cuda]", "--nccl"), (["GPU=0"], ",mpi]", "--no_nccl")]
)
def test_make_brings_cuda_and_nccl_where_there_is_a_driver(on_gpu_host, given, extras, flag):
    plan = on_gpu_host("make", "--dry-run", "--always-make", "horovod", f"PYTHON={sys.executable}", *given)
    assert extras in plan and f"install_horovod {flag}" in plan


def test_the_driver_tells_its_cuda(on_gpu_host):
    asking = "from tf_gen.cli.horovod.toolkit import Driver; print(Driver.find().newest_cuda)"
    assert on_gpu_host(sys.executable, "-c", asking) == "12\n"


def installed(home, version):
    for part in ("bin", "nvvm", "include/cuda_runtime.h"):
        (home / part).mkdir(parents=True)
    (home / "bin/nvcc").write_text(f"#!/bin/sh\necho 'Cuda compilation tools, release {version}'\n")
    (home / "bin/nvcc").chmod(0o755)
    return home


def test_a_compiler_that_is_too_new_for_the_driver_is_passed_over(tmp_path, monkeypatch):
    new, old = installed(tmp_path / "new", "13.0"), installed(tmp_path / "old", "12.4")
    monkeypatch.delenv("HOROVOD_CUDA_HOME", raising=False)
    monkeypatch.setenv("CUDA_HOME", str(new))
    monkeypatch.setenv("PATH", f"{old / 'bin'}{os.pathsep}{os.environ['PATH']}")
    assert [find_toolkit(driver, tmp_path) for driver in (None, Driver(13), Driver(12))] == [new, new, old]

    monkeypatch.setattr(toolkit, "_installed_toolkits", lambda: [new])
    monkeypatch.setattr(toolkit, "find_tool", lambda name: None)
    with pytest.raises(UserError, match="nvcc of CUDA 12"):
        find_toolkit(Driver(12), tmp_path)
