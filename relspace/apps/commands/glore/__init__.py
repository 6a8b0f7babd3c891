"""`relspace glore ...`"""

COMMANDS = {
    "parse": "add dependency parses and shortest paths to a file",
    "count": "count paths against knowledge-base relations",
    "show": "show a path's distribution over relations",
    "train": "train a path encoder on a graph",
    "embed": "export path embeddings",
    "nearest": "find the nearest paths",
    "bags": "train a bag-level extractor",
    "rank": "rank entity pairs' relations with a bag-level extractor",
    "complete": "train a knowledge-base completion model",
    "suggest": "suggest missing facts with a completion model",
}
