"""Assembles one rank's training: the model, Ray, the samplers and the engine."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, TextIO

import torch

from relspace.errors import UserError
from relspace.kernels import dispatch
from relspace.model.encoder.architecture import Architecture
from relspace.model.encoder.building import Encoder, build_encoder
from relspace.model.encoder.packed import PackedEncoder
from relspace.model.encoder.verification import KernelCase, kernel_fault
from relspace.model.folder.stored import StoredModel, load_model
from relspace.pretrain.checkpoints import newest_checkpoint
from relspace.pretrain.corpus.stored import Corpus
from relspace.pretrain.distributed.ranks import Ranks
from relspace.pretrain.distributed.stopping import Launchers, StopRequest
from relspace.pretrain.engine import Engine, uses_bf16
from relspace.pretrain.inputs import JobInputs
from relspace.pretrain.loop import Loop
from relspace.pretrain.reporting import reporting
from relspace.pretrain.run_folder import ray_logs
from relspace.pretrain.sampling.sampler import Sharding
from relspace.pretrain.sampling.stream import BatchStream
from relspace.pretrain.settings import PretrainingJob
from relspace.pretrain.snapshots import Snapshots

CPU_CHUNK_SIZE = 1024
# Values that a layer keeps for its backward pass, a token and a unit of width, with room to spare.
ACTIVATIONS_PER_UNIT = 18
GPU_SHARE_FOR_ACTIVATIONS = 0.65
# Weights, their fp32 copy, Adam's moments, and gradients with their buffers.
STATE_BYTES_PER_PARAMETER = 26


def train(
    job: PretrainingJob,
    inputs: JobInputs,
    ranks: Ranks,
    stream: BatchStream,
    launchers: Launchers | None,
    terminal: TextIO,
) -> None:
    def tell(message: str) -> None:
        if ranks.is_main:
            print(message, file=terminal, flush=True)

    training, cpus = job.training, ranks.share_cpus()
    resumed = ranks.from_main(lambda: newest_checkpoint(job.out, tell))
    stored = load_model(resumed.folder if resumed else job.model)
    if style := stored.vocabulary.marking.style:
        raise UserError(
            f"{job.model} was fine-tuned with the {style.name} marking, and pre-training has only one"
        )
    inputs.corpus.check_tokenizer(stored.vocabulary.tokenizer.fingerprint(), job.model)
    masked_lm = stored.has_masked_lm_head
    if not masked_lm:  # a random head's gradient would drown the pair loss's
        training = replace(training, mask_probability=0)
        tell("the model has no masked-LM head, so it trains without that loss")
    if training.method.bar:
        marking = stored.vocabulary.marking.mirror()
        stored = replace(stored, vocabulary=replace(stored.vocabulary, marking=marking))
    encoder = build_encoder(stored.config, stored.weights, masked_lm=masked_lm, dropout=training.dropout)
    if training.max_length > encoder.max_length:
        raise UserError(
            f"--max-length {training.max_length} is past the model's limit of {encoder.max_length}"
        )
    check = ThreadPoolExecutor(1).submit(_kernel_fault, job, encoder, ranks.device)  # while DeepSpeed loads
    history = stored.history[:-1] if resumed else stored.history
    matching = (
        {"bar": training.method.bar, "temperature": 1 / training.scale} if training.method.bar else None
    )
    stored = StoredModel(stored.config, {}, stored.vocabulary, history, matching=matching)
    chunks = ranks.from_main(lambda: _chunk_count(job, inputs.corpus, stored.config, encoder, ranks))
    done = resumed.step if resumed else 0
    tell(f"corpus: {inputs.corpus.summary()}")
    tell(
        f"{f'resuming after step {done}' if resumed else 'starting'}: {training.recipe}, "
        f"{training.sentences:,} sentences a step, ZeRO-{job.execution.stage_for(ranks.count * chunks)}, "
        f"{ranks.count} x {ranks.device.type}" + (f", {chunks} chunks a rank" if chunks > 1 else "")
    )

    # Without a cluster, each node's first rank runs a private Ray, and the node's other ranks join it.
    if ranks.local_rank == 0:
        stream.connect(job.execution.ray_address, ray_logs(job.out, ranks.rank))
    addresses = ranks.from_each(lambda: stream.address if ranks.local_rank == 0 else None)
    stream.connect(addresses[ranks.rank - ranks.local_rank])
    ranks.from_each(lambda: stream.address)
    sampler = (
        inputs.corpus,
        stored.vocabulary,
        training,
        inputs.descriptions,
        Sharding(ranks.rank, ranks.count, chunks),
        inputs.wordings,
    )
    stream.begin(sampler, range(done, training.steps), job.execution.samplers or (2 if cpus > 2 else 1))

    with ExitStack() as stack:
        stop = stack.enter_context(StopRequest(launchers))
        engine = Engine(encoder, training, job.execution, ranks, chunks)
        if resumed:
            engine.restore_moments(resumed.moments(), done)
        if fault := next(filter(None, ranks.gather(check.result())), None):
            dispatch.switch_off(fault)
            tell(f"all ranks run without the fast kernels: {fault}")
        reporter = stack.enter_context(reporting(job.out, training, done, ranks, terminal))
        snapshots = Snapshots(replace(job, training=training), inputs, stored, engine, ranks, fault)
        Loop(job, ranks, engine, stream, stop, reporter, snapshots).run(done)


def _kernel_fault(job: PretrainingJob, encoder: Encoder, device: torch.device) -> str | None:
    if device.type != "cuda":
        return None
    dtype = torch.bfloat16 if uses_bf16(job.execution, device, encoder.hidden_size) else torch.float32
    model = (
        encoder.model
        if isinstance(encoder, PackedEncoder)
        else Architecture.from_config({"model_type": "bert"})
    )
    assert model
    encoder.verified = True
    return dispatch.fallback_cause(device) or kernel_fault(KernelCase.of(model, device, (dtype, dtype), True))


def _chunk_count(
    job: PretrainingJob, corpus: Corpus, config: dict[str, Any], encoder: Encoder, ranks: Ranks
) -> int:
    size = job.execution.chunk_size or CPU_CHUNK_SIZE
    if ranks.device.type == "cuda" and not job.execution.chunk_size:
        tokens = min(job.training.max_length, len(corpus.sentences.tokens) / len(corpus.sentences) + 6)
        units = config.get("hidden_size", 1024) * config.get("num_hidden_layers", 24)
        bytes_each = 2 if uses_bf16(job.execution, ranks.device, encoder.hidden_size) else 4
        # From the card's size, not what is free now, so that a resumed run splits its batches as before.
        state = STATE_BYTES_PER_PARAMETER * sum(parameter.numel() for parameter in encoder.parameters())
        memory = torch.cuda.get_device_properties(ranks.device).total_memory
        room = GPU_SHARE_FOR_ACTIVATIONS * max(memory - state, memory / 10)
        size = max(1, int(room / (tokens * units * ACTIVATIONS_PER_UNIT * bytes_each)))
    share = job.training.sentences / ranks.count
    return min(math.ceil(share / size), int(share // (job.training.method.group_size or 1)))
