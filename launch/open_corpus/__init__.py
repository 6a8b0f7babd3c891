"""The training corpus and the wordings of relspace-en, built from public data sets under open terms."""

from launch.open_corpus.building import build

__all__ = ["build"]
