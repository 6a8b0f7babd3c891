"""What runs on the simulated GPU, each in a process of its own. They return what the tests assert on."""

import io
import os
from contextlib import redirect_stdout
from itertools import product
from pathlib import Path

import torch

from relspace.apps.cli import main
from relspace.diagnosis import rehearsal
from relspace.kernels import gelu
from relspace.model.encoder import comparison, packed, verification
from relspace.pretrain.distributed.placement import RankPlacement
from relspace.pretrain.distributed.ranks import Ranks
from relspace.pretrain.reporting import Reporter
from tests.gpu import simulation

ONE_LAYER = {"vocab_size": 200, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1}
QUERY = "<e1>Ada</e1> married <e2>William</e2>."


def command(*words):
    """Its output, and the kernels that it launched."""
    simulation.launches.clear()
    with redirect_stdout(io.StringIO()) as shown:
        assert main(list(map(str, words))) == 0
    return {"shown": shown.getvalue(), "kernels": sorted(set(simulation.launches))}


def refusals():
    on_gpu, on_cpu, found = torch.ones(2, device="cuda"), torch.ones(2), {}
    recorder = simulation.state.recorder
    mistakes = {
        "mixed": lambda: on_gpu + on_cpu,
        "numpy": on_gpu.numpy,
        "kernel": lambda: gelu.linear_gelu(on_gpu[None], on_gpu[None], on_cpu[:1]),
        "wait in a capture": lambda: recorder.record(on_gpu.cpu),
        "upload in a capture": lambda: recorder.record(lambda: on_cpu.to("cuda", non_blocking=True)),
    }
    for name, mistake in mistakes.items():
        try:
            found[name] = mistake() and None
        except simulation.DeviceError as error:
            found[name] = str(error)
        recorder.tape = None
    return found


def pipeline(model, data, folder):
    """From a base model to a search, by the commands. The kernels count as checked."""
    simulation.install()
    os.chdir(folder)
    os.environ["XDG_CACHE_HOME"], checked = folder, []
    verification.call_isolated = lambda _, case, seconds: [checked.append(case) or {}]
    packed.FEWEST_STEPS_FOR_GRAPHS = 1
    results, add = {"refusals": refusals(), "waits of steps": []}, Reporter.add

    def add_and_note(*arguments):
        add(*arguments)
        results["waits of steps"].append(list(simulation.waits))
        simulation.waits.clear()

    Reporter.add = add_and_note
    commands = {
        "pretrain": f"--data {data} --model {model} --out run --steps 3 --batch-size 4 --max-length 16",
        "finetune": f"--model run/model --train {data} --out classifier --epochs 1",
        "predict": f"--model classifier --data {data}",
        "index": f"--model classifier --data {data} --out index",
    }
    for name, words in commands.items():
        before = simulation.state.recorder.recordings
        results[name] = command(name, *words.split()) | {
            "graphs": simulation.state.recorder.recordings - before
        }
    results["search"] = command("search", "--index", "index", QUERY, "--json", "--device", "cuda")
    return results | {"checked": checked}


def steps(rank, count, meeting):
    """The second step's waits and results, for every stage, precision and chunking. Only the default
    takes the kernels, which are slow in the interpreter."""
    simulation.install(count=count)
    ranks, results = Ranks.join(RankPlacement(rank, count, rank, Path(meeting))), {}
    model = rehearsal._bert(0, intermediate_size=32, **ONE_LAYER)
    for stage, precision, chunks in [(None, "auto", 1), *product((1, 2, 3), ("bf16", "fp32"), (1, 2))]:
        if stage:
            packed.dispatch.switch_off("too slow")
        job = rehearsal.Rehearsal(ranks, model, 4 // chunks, chunks, zero_stage=stage, precision=precision)
        job.step()
        simulation.waits.clear()
        losses, norm = job.step()
        waits = list(simulation.waits)
        figures = [sum(ranks.gather(losses.sum().item())), norm.item()]
        results[f"{stage} {precision} {chunks}"] = {
            "waits": waits,
            "figures": figures,
            "on": norm.device.type,
        }
    return results


def sound_comparison(**case):
    simulation.install()
    comparison.LENGTHS, comparison.DROPOUT_DRAWS = comparison.LENGTHS[[0, 1, 6]], 2**13
    return comparison.compare(**case)


def comparison_with_a_wrong_kernel(**case):
    from relspace.kernels import gelu_triton

    right = gelu_triton.BiasGelu.apply
    gelu_triton.BiasGelu.apply = lambda x, bias: right(x, bias).relu()
    return sound_comparison(**case | {"training": False})


def crashing_comparison(**case):
    os.abort()


def rank_of_a_job(environment, words, faulty, log):
    """A `faulty` rank's check meets a wrong kernel, and the other's finds nothing."""
    os.environ |= environment
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), 2)
    simulation.install(count=2)
    if faulty:
        verification.COMPARISON = f"{__name__}:comparison_with_a_wrong_kernel"
    else:
        verification.call_isolated = lambda *_, **__: [{}]
    return command("pretrain", *words)
