"""The rationale graph against the same encoder without it: F1, the trigger's match, and a step's time.

python -m benchmarks.rationale scores MODEL dialogre|crossre [FLAGS OF `relspace finetune`]
python -m benchmarks.rationale baseline
python -m benchmarks.rationale steps MODEL
"""

import contextlib
import io
import json
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from benchmarks.data import DATA
from benchmarks.timing import clocked
from relspace.apps.cli import main as relspace
from relspace.apps.output.scores import headline
from relspace.data.json_lines import write_instances
from relspace.data.labels import no_relation_label
from relspace.data.mentions import occurrences
from relspace.data.reading import read_instances
from relspace.finetune.decision import Decision
from relspace.finetune.loop import shuffled_batches
from relspace.finetune.network import TrainableEncoder
from relspace.finetune.rationale.head import Reasoning
from relspace.finetune.rationale.layers import RELATIONS, edge_name
from relspace.finetune.rationale.training import RationaleTraining
from relspace.finetune.rationale.triggers import annotated_triggers, trigger_match
from relspace.finetune.recipes import Recipe
from relspace.model.devices import choose_device
from relspace.model.folder.stored import load_model

FILES = {"dialogre": "dialogre/{}.json*", "crossre": "crossre/*-{}.json"}
# CrossRE has 18,000, 66,000 and 76,000 pairs, 88% of them without a relation. DialogRE is within these.
MOST_UNRELATED, MOST_DEV, MOST_TEST = 4000, 4000, 10_000


def rows_of(name, part):
    return list(read_instances(sorted(DATA.glob(FILES[name].format(part)))))


def report_of(*words):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if relspace([*map(str, words), "--json"]):
            sys.exit(1)
    return json.loads(printed.getvalue())


def commonest_trigger_present(train, test):
    """The baseline: of the training triggers that a text has, the one that was annotated most often."""
    names = Counter(each.name for each in annotated_triggers(train) if each).most_common()
    found = {
        text: next(
            (span for name, _ in names if name in text.lower() for span in occurrences(text, name)), None
        )
        for text in {row.text for row in test}
    }
    return [found[row.text] for row in test]


def baseline():
    train, test = rows_of("dialogre", "train"), rows_of("dialogre", "test")
    print(trigger_match(test, commonest_trigger_present(train, test)))


def sample(rows, most):
    return [rows[row] for row in sorted(np.random.default_rng(0).permutation(len(rows))[:most])]


def scores(model, name, *flags):
    with tempfile.TemporaryDirectory() as folder:
        train, dev, test, out = (
            Path(folder, part) for part in ("train.jsonl", "dev.jsonl", "test.jsonl", "model")
        )
        rows = rows_of(name, "train")
        unrelated = sample([row for row in rows if row.labels == ("NA",)], MOST_UNRELATED)
        write_instances(train, [row for row in rows if row.labels != ("NA",)] + unrelated)
        write_instances(dev, sample(rows_of(name, "dev"), MOST_DEV))
        write_instances(test, sample(rows_of(name, "test"), MOST_TEST))
        files = ["--model", model, "--train", train, "--dev", dev, "--out", out]
        run = report_of("finetune", "--recipe", "rationale", *files, *flags)["training"]
        report = report_of("evaluate", "--model", out, "--data", test)
    print(f"{name} {' '.join(flags)}: dev {run['dev_score']:.1f}, test {headline(report)}")
    print(run.get("graph"), report.get("triggers", ""))


def plain_reason(head, features):
    """`RationaleHead.reason` as the formulas are written, with every node's state for every sentence."""
    context, u = features.tensor_split([head.context_width], 1)
    found, scores, nodes = {}, {}, head.vectors
    if head.parts.types:
        found["types"] = head.type_vector(context).tanh()
        scores["types"] = head.type_scores(found["types"])
    if head.parts.triggers:
        found["triggers"], scores["triggers"] = u, u @ nodes["triggers"].T / head.width**0.5
    shares, edges = {kind: each.softmax(1) for kind, each in scores.items()}, dict(head.edges.named_buffers())
    states = {kind: each.expand(len(features), -1, -1) for kind, each in nodes.items()}
    if head.parts.rgcn and shares:
        for kind, gate in head.gates.items():
            injected = shares[kind][:, :, None] * found[kind][:, None]
            weight = torch.cat([gate.of_node.weight, gate.of_vector.weight], 1)
            opened = (torch.cat([states[kind], injected], 2) @ weight.T + gate.of_node.bias).sigmoid()
            states[kind] = (1 - opened) * states[kind] + opened * injected
        for layer, targets in ((head.rgcn.first, list(states)), (head.rgcn.second, [RELATIONS])):
            totals = {target: layer["own"](states[target]) for target in targets}
            for source, target in ((s, t) for s in shares for t in targets if s != t):
                edge = edges[name := edge_name(source, target)]
                totals[target] = totals[target] + layer[name](
                    (edge / edge.sum(0)).nan_to_num().T @ states[source]
                )
            states = {target: total.relu() for target, total in totals.items()}
    attended = [
        torch.einsum("bn,nr,brd->bd", shares[kind], edges[edge_name(kind, RELATIONS)], states[RELATIONS])
        for kind in shares
    ]
    return Reasoning(head.output(torch.cat([context, *attended], 1)), scores, found)


def step_work(stored, rows, length, **switches):
    """A forward and backward pass on 32 rows, with the graph of all of them, and the network's head."""
    recipe = Recipe(recipe="rationale", max_length=length, **switches)
    stored = replace(stored, vocabulary=stored.vocabulary.with_max_length(length))
    labels = sorted({label for row in rows for label in row.labels})
    network = TrainableEncoder(stored, rows, choose_device()).train()
    training = RationaleTraining(network, stored, recipe, Decision(labels, no_relation_label(labels)), rows)
    network.head, sentences = training.head, network.tokenize(rows)

    def work(batch):
        logits, losses = training.forward(sentences, batch)
        (logits.sum() + sum(losses.values())).backward()
        network.zero_grad()

    return work, training.head


def steps(model):
    stored, device = load_model(model), choose_device()
    for name, length in (("dialogre", 256), ("crossre", 512)):
        rows = rows_of(name, "train")
        (ours, head), (plain, other) = (step_work(stored, rows, length) for _ in range(2))
        other.reason = partial(plain_reason, other)
        bare, _ = step_work(stored, rows, length, omit_type_branch=True, omit_trigger_branch=True)
        times = [
            [clocked(partial(work, batch), device)[0] for work in (bare, ours, plain)]
            for batch in islice(shuffled_batches(len(rows), 32, 0), 20)
        ]
        without, with_graph, naive = 1000 * np.median(times[2:], axis=0)
        print(
            f"{name}, {len(head.nodes.types)} type pairs and {len(head.nodes.triggers)} triggers: "
            f"no graph {without:.0f} ms, graph {with_graph:.0f} ms, plain formulas {naive:.0f} ms"
        )


if __name__ == "__main__":
    {"scores": scores, "baseline": baseline, "steps": steps}[sys.argv[1]](*sys.argv[2:])
