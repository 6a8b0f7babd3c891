"""A stand-in for CUDA graphs on the CPU.

Like the real thing it replays the recorded operations and kernel launches on the same tensors, with no
Python in between, and a recording alone leaves no usable result.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only


def _memory_of(arguments):
    return tree_map_only(torch.Tensor, torch.Tensor.detach, arguments)


class _Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.steps, self.made = [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert operation is not torch.ops.aten._local_scalar_dense.default, "a capture cannot read values"
        result = operation(*args, **kwargs or {})
        if not operation.is_view and "empty" not in operation.__name__:
            self.add(operation, args, kwargs or {}, tree_leaves(result))
        if not any(returned.alias_info for returned in operation._schema.returns):
            self.made += _memory_of(tree_leaves(result))
        return result

    def add(self, operation, args, kwargs, outputs):
        self.steps.append((operation, *_memory_of((args, kwargs, outputs))))

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, outputs in self.steps:
            for output, value in zip(outputs, tree_leaves(operation(*args, **kwargs)), strict=False):
                output.copy_(value)


class StandInRecorder:
    def __init__(self, monkeypatch):
        from triton.runtime.interpreter import InterpretedFunction

        self.recordings, self.tape, launch = 0, None, InterpretedFunction.run

        def record_launch(*args, **kwargs):
            if self.tape is None:
                return launch(*args, **kwargs)
            with _disable_current_modes():
                return self.tape.add(launch, args, kwargs, [])

        monkeypatch.setattr(InterpretedFunction, "run", record_launch)
        monkeypatch.setattr("relspace.model.encoder.graphs.CudaRecorder", lambda device: self)

    def warm_up(self, work):
        self._run(work)

    def record(self, work):
        self.recordings += 1
        return self._run(work).replay

    def _run(self, work):
        with _Tape() as self.tape:
            work()
        tape, self.tape = self.tape, None
        for tensor in tape.made:
            if tensor.is_floating_point():
                tensor.data.fill_(torch.nan)
        return tape
