"""Compiles Triton kernels for real GPUs on a machine that has none.

    def launch_everything():            # at a test module's top level; CPU tensors will do
        my_triton.forward(torch.empty(64, 768, dtype=torch.bfloat16))

    def test_compiles():
        for kernel in compile_launches(launch_everything):
            assert kernel.spilled_bytes == 0

The function runs in a new process, with the interpreter off and a stand-in for the GPU driver. Each launch
goes through Triton's own specialisation of the real arguments and is compiled, but not run: outputs stay
unwritten.
"""

import dataclasses
import inspect
import json
import os
import re
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

SHARED_MEMORY_LIMITS = {80: 163 * 1024, 89: 99 * 1024, 90: 227 * 1024, 100: 227 * 1024}


@dataclasses.dataclass(frozen=True)
class Compiled:
    name: str
    architecture: int
    shared_bytes: int
    registers: int
    spilled_bytes: int
    ptx: str = dataclasses.field(repr=False)


def compile_launches(launch, architectures=(90, 80)):
    """Every distinct kernel that `launch()` starts, for each architecture. Fails if one would not fit."""
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [sys.executable, "-m", "tests.kernels.compile_check", inspect.getfile(launch)]
        command += [launch.__name__, str(report), *map(str, architectures)]
        child = subprocess.run(
            command, env=environment, cwd=Path(__file__).parents[2], capture_output=True, text=True
        )
        assert child.returncode == 0, child.stderr
        kernels = [Compiled(**fields) for fields in json.loads(report.read_text())]
    assert kernels, "nothing was launched"
    for kernel in kernels:
        assert kernel.shared_bytes <= SHARED_MEMORY_LIMITS[kernel.architecture], kernel
    return kernels


class _AbsentGpu:
    """What a launch asks of the driver before it compiles. Triton keeps one cache for each device number."""

    def __init__(self, architecture):
        self.architecture = architecture

    def get_current_device(self):
        return self.architecture

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        from triton.backends.compiler import GPUTarget

        return GPUTarget("cuda", self.architecture, 32)


def _describe(kernel):
    from triton import knobs

    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        Path(cubin.name).write_bytes(kernel.asm["cubin"])
        usage = subprocess.check_output([knobs.nvidia.cuobjdump.path, "-res-usage", cubin.name], text=True)
    registers, stack = map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups())
    metadata = kernel.metadata
    return Compiled(kernel.name, metadata.target.arch, metadata.shared, registers, stack, kernel.asm["ptx"])


def _main(path, function_name, report, *architectures):
    from triton.runtime import JITFunction, driver

    kernels = {}
    run = JITFunction.run

    def compile_only(self, *arguments, warmup, **options):
        kernel = run(self, *arguments, warmup=True, **options)
        kernels[kernel.hash] = kernel
        return kernel

    JITFunction.run = compile_only
    launch = runpy.run_path(path)[function_name]
    for architecture in architectures:
        driver.set_active(_AbsentGpu(int(architecture)))
        launch()
    Path(report).write_text(json.dumps([dataclasses.asdict(_describe(each)) for each in kernels.values()]))


if __name__ == "__main__":
    _main(*sys.argv[1:])
