"""The encoder under DeepSpeed ZeRO, and its whole state in and out, whatever the stage or rank count."""

import os
from typing import Any

import torch
from torch import Tensor, nn

from relspace.model.devices import inference_dtype, upload
from relspace.model.encoder.building import Encoder
from relspace.model.schedule import bias_corrections, share_of_peak
from relspace.pretrain.distributed.ranks import Ranks
from relspace.pretrain.sampling.sampler import MicroBatch
from relspace.pretrain.settings import Execution, Training
from relspace.pretrain.zero_step import GRADIENT_CLIP, MOMENTS, zero_step
from relspace.runtime.resources import keep_freed_memory

BETAS = (0.9, 0.999)
REDUCED_AT_ONCE = 25_000_000

Tensors = dict[str, Tensor]


def learning_rate(training: Training, step: int) -> float:
    share = share_of_peak(step, training.steps, training.warmup_steps or 0)
    if not training.method.adam_bias_correction:
        first, second = bias_corrections(step, BETAS)
        share *= first / second  # undoes torch's correction
    return training.lr * share


def uses_bf16(execution: Execution, device: torch.device, width: int) -> bool:
    return inference_dtype(execution.precision, device, width) == torch.bfloat16


class ChunkModel(nn.Module):
    """All that reads parameters, in one forward, since ZeRO-3 gathers them only there."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, chunk: MicroBatch) -> tuple[Tensor, Tensor | None]:
        """The relation vectors and, when gradients are on, the summed masked-LM loss."""
        torch.manual_seed(chunk.dropout_seed)
        states = self.encoder(chunk.packed)
        markers, masked = states.split([len(states) - len(chunk.targets), len(chunk.targets)])
        vectors = markers.reshape(-1, 2 * self.encoder.hidden_size)
        if not torch.is_grad_enabled():
            return vectors, None
        if not self.encoder.masked_lm:
            return vectors, vectors.new_zeros((), dtype=torch.float32)
        return vectors, self.encoder.masked_lm_loss(masked, upload(chunk.targets, states.device))


class Engine:
    def __init__(
        self, encoder: Encoder, training: Training, execution: Execution, ranks: Ranks, chunks: int
    ) -> None:
        os.environ |= {"DS_ACCELERATOR": ranks.device.type, "LOCAL_RANK": str(ranks.local_rank)}
        import deepspeed

        # Its shared-memory collectives need a C++ compiler and over a minute to build.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        self._access, self._encoder, self._ranks = deepspeed.utils, encoder, ranks
        self._stage, self._steps_done = execution.stage_for(ranks.count * chunks), 0
        weights = {name: parameter.detach().clone() for name, parameter in encoder.named_parameters()}
        model = ChunkModel(encoder).to(ranks.device).train()
        self._adam = torch.optim.AdamW(encoder.parameter_groups(training.weight_decay), 0, BETAS, fused=True)
        config = deepspeed_config(execution, ranks, chunks, encoder.hidden_size)
        self._engine = deepspeed.initialize(model=model, optimizer=self._adam, config=config)[0]
        self._scatter(weights)  # DeepSpeed makes its fp32 copy after rounding to bf16
        self._create_moments()
        zero = self._engine.optimizer
        # Stage 3, and stage 1 where it adds up bf16 chunks, have other classes and keep their own step.
        if isinstance(zero, deepspeed.runtime.zero.stage_1_and_2.DeepSpeedZeroOptimizer):
            zero.step = lambda: zero_step(zero, self._steps_done)
            if ranks.count == 1:
                zero.buffered_reduce_fallback = lambda *_, **__: None  # it would copy each gradient twice
        if not execution.eager:
            encoder.accelerate(graphs=self._stage < 3, steps=training.steps * chunks)
        if ranks.device.type == "cpu":
            keep_freed_memory()

    def forward(self, chunk: MicroBatch) -> tuple[Tensor, Any]:
        return self._engine(chunk)

    def backward(self, share_of_loss: Tensor) -> None:
        self._engine.backward(share_of_loss * self._ranks.count)  # DeepSpeed averages over ranks

    def step(self, rate: float) -> Tensor:
        """Returns the gradient's norm before clipping, which may be on its way from the GPU."""
        for group in self._adam.param_groups:
            group["lr"] = rate
        self._steps_done += 1
        self._engine.step()
        norm = torch.as_tensor(self._engine.get_global_grad_norm()).to(self._ranks.device, torch.float32)
        return norm.masked_fill(norm < 0, torch.inf)  # stage 3's sign of a norm that is not finite

    def gather(self, moment: str | None = None) -> Tensors:
        """The fp32 weights or an Adam moment, under stock names. All ranks call; the first gets them."""
        whole = {}
        for name, parameter in self._encoder.named_parameters():
            if moment:
                value = self._access.safe_get_full_optimizer_state(parameter, moment)
            else:
                value = self._access.safe_get_full_fp32_param(parameter)
            if self._ranks.is_main:
                whole[name] = value.cpu()
        return self._encoder.to_stock(whole) if self._ranks.is_main else {}

    def restore_moments(self, moments: dict[str, Tensors], steps_done: int) -> None:
        for moment in MOMENTS:
            self._scatter(self._encoder.from_stock(moments[moment]), moment)
        self._steps_done = steps_done
        for state in self._adam.state.values():
            state["step"].fill_(steps_done)

    def _create_moments(self) -> None:
        """Adam would wait for its first step, and DeepSpeed would then link only the first group's state."""
        zero = self._engine.optimizer
        if self._stage == 3:
            partitions = zero.fp32_partitioned_groups_flat
        else:
            partitions = [group["params"][0] for group in self._adam.param_groups]
        for partition in partitions:
            moments = {moment: torch.zeros_like(partition) for moment in MOMENTS}
            self._adam.state[partition] = {"step": partition.new_zeros(()), **moments}
        if self._stage < 3:
            zero._lazy_init_hp_params_optimizer_state()

    def _scatter(self, whole: Tensors, moment: str | None = None) -> None:
        for name, parameter in self._encoder.named_parameters():
            value, scope = whole[name].to(self._ranks.device), "full"
            if self._stage == 3:
                # The `full` setters fail there for a size that the ranks do not divide.
                padded = nn.functional.pad(value.flatten(), (0, -value.numel() % self._ranks.count))
                value, scope = padded.chunk(self._ranks.count)[self._ranks.rank], "local"
            if moment:
                getattr(self._access, f"safe_set_{scope}_optimizer_state")(parameter, value, moment)
            else:
                getattr(self._access, f"safe_set_{scope}_fp32_param")(parameter, value)


def deepspeed_config(execution: Execution, ranks: Ranks, chunks: int, width: int) -> dict[str, Any]:
    bf16, stage = uses_bf16(execution, ranks.device, width), execution.stage_for(ranks.count * chunks)
    return {
        "train_micro_batch_size_per_gpu": 1,  # only DeepSpeed's own counters read it
        "managed_gradient_accumulation": False,
        "gradient_clipping": GRADIENT_CLIP,
        # The norm shows a bad gradient, without a pass and a wait of its own.
        "bf16": {"enabled": bf16, "check_grad_overflow": False},
        "data_types": {"grad_accum_dtype": "bf16" if bf16 and chunks == 1 else "fp32"},
        "zero_optimization": {
            "stage": stage,
            "reduce_bucket_size": REDUCED_AT_ONCE,
            "contiguous_gradients": ranks.count > 1 or stage > 1,  # a copy, for reducing
            "overlap_comm": ranks.count > 1 and stage > 1,  # stage 1 reduces only at the step
        },
        "timers": {"throughput": {"enabled": False}},
    }
