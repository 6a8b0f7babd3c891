"""A CUDA device made of the CPU's memory, so that a machine without a GPU enters the GPU's branches.

Values are real, and the kernels run in Triton's interpreter. What CUDA would refuse raises `DeviceError`, and
each point at which the host would wait for the device is noted. `install` lasts for the rest of the process.
"""

import os
import sys
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.distributed as dist
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

READS_VALUES = {"_local_scalar_dense", "_unique2", "bincount", "equal", "masked_select", "nonzero"}
TAKES_INDICES = {"index", "index_put", "index_put_", "_index_put_impl_"}
COPIES_PYTHON_DATA = {"tensor", "as_tensor", "new_tensor"}
MEMORY = 80 * 2**30

waits = []
"""The file and line of each wait so far."""
launches = []
"""The name of each kernel launched so far."""
state = SimpleNamespace(device=torch.device("cuda", 0), capturing=False, latest_on_device=False)


class DeviceError(RuntimeError):
    pass


@contextmanager
def unobserved():
    with torch._C.DisableTorchFunction(), _disable_current_modes():
        yield


def _storage(tensor):
    if tensor.layout == torch.strided:
        return tensor.untyped_storage()
    with unobserved():
        return tensor._values().untyped_storage() if tensor.is_sparse else SimpleNamespace()


def is_resident(tensor):
    return hasattr(_storage(tensor), "resident")


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _settled(tree):
    for tensor in _tensors(tree):
        _storage(tensor).resident = True
    return tree


def _wait(*_):
    frame = sys._getframe()
    while frame.f_code.co_filename.startswith((__file__, *torch.__path__)):
        frame = frame.f_back
    waits.append(f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}")
    if state.capturing:
        raise DeviceError(f"a wait inside a capture, at {waits[-1]}")


class Transfer(torch.autograd.Function):
    @staticmethod
    def forward(ctx, tensor, non_blocking):
        if state.capturing or not non_blocking:
            _wait()
        with unobserved():
            copy = tensor.clone()
        return copy if is_resident(tensor) else _settled(copy)

    @staticmethod
    def backward(ctx, gradient):
        return Transfer.apply(gradient, False), None


class Placement(TorchFunctionMode):
    """What Python sees of devices: where a tensor is, and how it gets there."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        first = args[0] if args and isinstance(args[0], Tensor) else None
        if name == "__get__":
            answers = {"device": state.device, "is_cuda": True, "is_cpu": False}
            asked = getattr(function.__self__, "__name__", None)
            return answers[asked] if asked in answers and is_resident(first) else function(*args)
        if name in ("to", "cpu", "cuda"):
            return self._to(first, *([name] if name != "to" else args[1:]), **kwargs)
        if name == "pin_memory":
            return first
        if name in ("numpy", "__array__") and is_resident(first):
            raise DeviceError("NumPy cannot read a tensor on the GPU")
        if name == "tolist" and is_resident(first):
            _wait()
        kwargs.pop("pin_memory", None)
        if (device := kwargs.get("device")) is None and name == "new_tensor":
            device = state.device if is_resident(first) else None
        if device is None or isinstance(function, torch._ops.OpOverload):
            return function(*args, **kwargs)
        to_device = isinstance(device, int) or torch.device(device).type == "cuda"
        if name in COPIES_PYTHON_DATA and first is not None and name != "new_tensor":
            return self._to(first, device, kwargs.get("dtype") or first.dtype, copy=name == "tensor")
        with unobserved():
            made = function(*args, **kwargs | {"device": "cpu" if to_device else device})
        if to_device and name in COPIES_PYTHON_DATA:
            return Transfer.apply(made, False)
        return _settled(made) if to_device else made

    def _to(self, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            args = (state.device if is_resident(args[0]) else args[0].device, args[0].dtype, *args[1:])
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        tensor = tensor.to(dtype or tensor.dtype, copy=copy)
        if device is None or (device.type == "cuda") == is_resident(tensor):
            return tensor
        return Transfer.apply(tensor, non_blocking)


class Operations(TorchDispatchMode):
    """What CUDA's operations demand of their arguments. Results lie where the arguments do."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, operation.overloadpacket.__name__
        with torch._C.DisableTorchFunction():
            tensors = _tensors((args, kwargs))
            on_host = [tensor for tensor in tensors if not is_resident(tensor)]
            if tensors:
                state.latest_on_device = len(on_host) < len(tensors)
            elif torch._C._current_autograd_node() is None:
                return operation(*args, **kwargs)
            # Autograd makes zeros in C++, which knows only the CPU. They lie where the latest gradient did.
            if not state.latest_on_device:
                return operation(*args, **kwargs)
            if name == "copy_":
                if on_host and (state.capturing or not (args[2:] and args[2])):
                    _wait()
                return operation(*args, **kwargs)
            self._check(operation, name, args, on_host)
            if name == "addmm" and "dtype" in operation._overloadname:  # only CUDA has this form
                added, left, right = (each.float() for each in args[:3])
                return torch.addmm(added, left, right, **kwargs)
            return _settled(operation(*args, **kwargs))

    def _check(self, operation, name, args, on_host):
        if name in TAKES_INDICES:
            indices = _tensors(args[1])
            if any(each.dtype == torch.bool or not is_resident(each) for each in indices):
                _wait()
            on_host = [tensor for tensor in on_host if all(tensor is not each for each in indices)]
        written = operation._schema.is_mutable and any(args[0] is tensor for tensor in on_host)
        if name != "set_" and (written or any(tensor.ndim and tensor.numel() for tensor in on_host)):
            raise DeviceError(f"{operation} got tensors on both the CPU and the GPU")
        if name in READS_VALUES:
            _wait()


class Stream:
    """Everything has run by the time it is queued, so streams and events only note who waits."""

    def __init__(self, *_, **__):
        pass

    wait_stream = wait_event = wait = record = __init__
    synchronize = _wait

    def record_event(self):
        return self

    def query(self):
        return False


def _cuda_functions(capability, count):
    card = SimpleNamespace(
        name="Simulated GPU", major=capability[0], minor=capability[1], total_memory=MEMORY
    )
    constants = {
        "is_available": True,
        "device_count": count,
        "get_arch_list": ["sm_75", "sm_90"],
        "get_device_capability": capability,
        "get_device_name": card.name,
        "get_device_properties": card,
        "is_bf16_supported": capability >= (8, 0),
        "mem_get_info": (MEMORY, MEMORY),
        **dict.fromkeys(("current_stream", "default_stream"), Stream()),
        **dict.fromkeys(("device", "device_of", "stream"), nullcontext()),
        **dict.fromkeys(("memory_allocated", "max_memory_allocated", "memory_reserved"), 0),
        **dict.fromkeys(("max_memory_reserved", "reset_peak_memory_stats", "empty_cache"), 0),
        **dict.fromkeys(("get_rng_state", "set_rng_state")),
    }
    return {name: lambda *_, value=value, **__: value for name, value in constants.items()} | {
        "Event": Stream,
        "Stream": Stream,
        "nvtx": SimpleNamespace(range_push=len, range_pop=int),
        "current_device": lambda: state.device.index,
        "is_current_stream_capturing": lambda: state.capturing,
        "set_device": lambda device: setattr(state, "device", torch.device("cuda", int(str(device)[-1]))),
        "synchronize": _wait,
    }


def _mend_bf16_products(patch):
    """The interpreter keeps bfloat16 as bits, and would multiply them as integers."""
    from triton import language
    from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

    def widened(handle):
        if handle.dtype.scalar != language.bfloat16:
            return handle
        return TensorHandle((handle.data.astype(np.uint32) << 16).view(np.float32), language.float32)

    dot = InterpreterBuilder.create_dot
    patch.setattr(
        InterpreterBuilder, "create_dot", lambda self, a, b, *rest: dot(self, widened(a), widened(b), *rest)
    )


def _install_kernels(patch):
    from triton.runtime.interpreter import InterpretedFunction

    from tests.model.recorder import StandInRecorder

    interpret = InterpretedFunction.run

    def launch(kernel, *args, **kwargs):
        if any(tensor.numel() and not is_resident(tensor) for tensor in _tensors((args, kwargs))):
            raise DeviceError(f"the kernel {kernel.fn.__name__} got a tensor on the CPU")
        launches.append(kernel.fn.__name__)
        with unobserved():
            return interpret(kernel, *args, **kwargs)

    patch.setattr(InterpretedFunction, "run", launch)
    state.recorder = recorder = StandInRecorder(patch)
    record = recorder.record

    def capture(work):
        with pytest.MonkeyPatch.context() as during:
            during.setattr(state, "capturing", True)
            return record(work)

    recorder.record = capture


def _install_collectives(patch):
    """gloo takes NCCL's place, and like it refuses the CPU's tensors."""
    join = dist.init_process_group
    patch.setattr(dist, "init_process_group", lambda backend, **options: join("gloo", **options))
    patch.setattr(dist, "get_backend", lambda group=None: "nccl")
    for name in ("all_gather_into_tensor", "all_reduce", "broadcast", "reduce", "reduce_scatter_tensor"):
        patch.setattr(dist, name, partial(_collective, getattr(dist, name)))


def _collective(real, *args, **kwargs):
    on_nccl = (kwargs.get("group") or dist.group.WORLD) is dist.group.WORLD
    if on_nccl and not all(map(is_resident, _tensors((args, kwargs)))):
        raise DeviceError(f"NCCL's {real.__name__} got a tensor on the CPU")
    with unobserved():
        return real(*args, **kwargs)


def install(capability=(9, 0), count=1):
    os.environ |= {"TRITON_INTERPRET": "1", "DS_ACCELERATOR": "cuda"}
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    patch = pytest.MonkeyPatch()
    for name, value in _cuda_functions(tuple(capability), count).items():
        patch.setattr(torch.cuda, name, value)
    patch.setattr(Tensor, "record_stream", lambda *_: None)
    backward = torch.autograd._engine_run_backward

    def observed_backward(*args, **kwargs):
        with Placement():  # a mode is off while it handles a call, here that of `backward`
            return backward(*args, **kwargs)

    patch.setattr(torch.autograd, "_engine_run_backward", observed_backward)
    _install_collectives(patch)
    _mend_bf16_products(patch)
    _install_kernels(patch)
    Placement().__enter__()
    Operations().__enter__()
