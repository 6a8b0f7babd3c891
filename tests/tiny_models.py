"""Random two-layer encoders in stock transformers folders, built without a download."""

import string

import torch
from tokenizers.pre_tokenizers import ByteLevel

WORDS = ["the", "of", "in", "was", "born", "founded", "married", "wrote", "bill", "gates", "microsoft"]
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}


def bert_tokenizer():
    from transformers import BertTokenizer

    symbols = string.ascii_lowercase + string.digits
    entries = ["[PAD]", *(f"[unused{i}]" for i in range(99)), "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    entries += [*string.punctuation, *symbols, *(f"##{symbol}" for symbol in symbols), *WORDS]
    return BertTokenizer(vocab={entry: i for i, entry in enumerate(entries)})


def roberta_tokenizer():
    from transformers import RobertaTokenizer

    merges = [("Ġ", letter) for letter in string.ascii_letters]
    entries = [
        "<s>",
        "<pad>",
        "</s>",
        "<unk>",
        *sorted(ByteLevel.alphabet()),
        *map("".join, merges),
        "<mask>",
    ]
    return RobertaTokenizer(vocab={entry: i for i, entry in enumerate(entries)}, merges=merges)


def write_tiny_model(folder, family, **sizes):
    from transformers import AutoConfig, AutoModelForMaskedLM

    tokenizer, positions = (bert_tokenizer(), 160) if family == "bert" else (roberta_tokenizer(), 162)
    config = AutoConfig.for_model(
        family, vocab_size=len(tokenizer), max_position_embeddings=positions, **SIZES | sizes
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def write_tiny_tagger(folder):
    from transformers import BertConfig, BertForTokenClassification

    tokenizer, labels = bert_tokenizer(), dict(enumerate(["O", "B-PER", "B-ORG", "B-LOC"]))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        config = BertConfig(vocab_size=len(tokenizer), id2label=labels, **SIZES)
        BertForTokenClassification(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
