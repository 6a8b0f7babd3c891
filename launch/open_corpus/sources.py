"""The sets of the corpus: how each is read and capped, and whom it is owed to."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from launch.open_corpus.originals import Originals
from launch.open_corpus.readers import docred, marked, named, verbs
from launch.open_corpus.rows import Row


class Source(NamedTuple):
    read: Callable[[Originals], Iterator[Row]]
    cap: int
    """The most rows of one label."""
    licence: str
    credit: str


_DOCRED = "MIT; text CC BY-SA", "DocRED: Yao et al. 2019"
_HYPERRED = "CC BY-SA 3.0", "HyperRED: Chia et al. 2022"
SOURCES = {
    "fewrel": Source(
        marked.fewrel,
        1000,
        "MIT; text CC BY-SA",
        "FewRel: Han et al. 2018; parts copied by Peng et al. 2020, Qin and Joty 2022, Najafi and Fyshe 2023",
    ),
    "redocred": Source(docred.redocred, 1000, "MIT; text CC BY-SA", "Re-DocRED: Tan et al. 2022"),
    "docred": Source(docred.docred, 2500, *_DOCRED),
    "docred_none": Source(docred.docred_none, 0, *_DOCRED),
    "docred_none_hard": Source(docred.docred_none_hard, 0, *_DOCRED),
    "knowledgenet": Source(marked.knowledgenet, 1000, "CC BY-SA 4.0", "KnowledgeNet: Mesquita et al. 2019"),
    "hyperred": Source(marked.hyperred, 400, *_HYPERRED),
    "hyperred_qualifiers": Source(marked.hyperred_qualifiers, 250, *_HYPERRED),
    "webred": Source(marked.webred, 200, "CC BY 4.0", "WebRED: Ormandi et al. 2021"),
    "fire": Source(marked.fire, 1000, "CC BY 4.0", "FIRE: Hamad et al. 2024"),
    "tekgen": Source(
        named.tekgen,
        300,
        "CC BY-SA 4.0",
        "Text2KGBench: Mihindukulasooriya et al. 2023; TekGen: Agarwal et al. 2021",
    ),
    "rel2text": Source(named.rel2text, 100, "Apache-2.0", "Rel2Text: Kasner, Konstas and Dušek 2023"),
    "kelm": Source(named.kelm, 100, "CC BY-SA 2.0", "KELM: Agarwal et al. 2021; subset by Han et al. 2024"),
    "genwiki": Source(named.genwiki, 120, "MIT; text CC BY-SA", "GenWiki: Jin et al. 2020"),
    "wdv": Source(named.wdv, 20, "CC0", "WDV: Amaral et al. 2022"),
    "bear": Source(named.bear, 12, "CC BY-SA 4.0", "BEAR: Wiland, Ploner and Akbik 2024"),
    "propbank": Source(verbs.propbank, 100, "CC BY-SA 4.0", "PropBank's frame files: Palmer et al. 2005"),
    "carb": Source(verbs.carb, 100, "MIT", "CaRB: Bhardwaj, Aggarwal and Mausam 2019"),
}
# Sources of wordings alone.
WORDING_SOURCES = {
    "pararel": ("MIT", "ParaRel: Elazar et al. 2021"),
    "wikidata": ("CC0", "Labels, aliases and descriptions of properties: Wikidata's contributors"),
}
