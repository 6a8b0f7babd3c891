"""The model card, filled from the runs that made the model."""

import json
from typing import Any

from relspace.model.inputs.vocabulary import Vocabulary

OPENING = """\
---
library_name: relspace
tags:
- relation-extraction
---

# A relspace relation encoder

It turns a sentence with two marked entities into a vector for the relation between them.

```python
import relspace

model = relspace.load("path/to/this/folder")  # or its name on the hub
model.encode(["<e1>Bill Gates</e1> founded <e2>Microsoft</e2> in 1975."])
```
"""
STOCK = """\
Stock transformers gives the same vector: the states at the head's and the tail's opening marker, side by
side. The space before an entity goes after its marker.

```python
from transformers import AutoModel, AutoTokenizer

tokenizer, encoder = (kind.from_pretrained("path/to/this/folder") for kind in (AutoTokenizer, AutoModel))
text = "{0}Bill Gates{1} founded{2} Microsoft{3} in 1975."
inputs = tokenizer(text, return_tensors="pt")
head, tail = inputs.char_to_token(text.index("{0}")), inputs.char_to_token(text.rindex("{2}"))
vector = encoder(**inputs).last_hidden_state[0, [head, tail]].flatten()
```
"""
LICENCES = "The licences of the base encoder and of the data below apply to these weights.\n"
# A head's settings can run to thousands of lines; the run's own entry sums them up.
UNLISTED = ("stage", "settings", "trained_labels")


def render_card(
    vocabulary: Vocabulary, history: list[dict[str, Any]], head: dict[str, Any] | None = None
) -> str:
    is_stock = vocabulary.tokenizer_settings and vocabulary.marking.style is None
    sections = [OPENING, *[STOCK.format(*vocabulary.marker_tokens)] * bool(is_stock), LICENCES]
    classifier = [{"stage": "the head, which `model.predict` uses", **head}] if head else []
    for entry in history + classifier:
        facts = {name: value for name, value in entry.items() if name not in UNLISTED}
        # Indented JSON is a code block that no file or label name can break out of.
        lines = json.dumps(facts, indent=2, ensure_ascii=False).split("\n")
        sections.append(f"## {entry['stage'].capitalize()}\n\n" + "".join(f"    {line}\n" for line in lines))
    return "\n".join(sections)
