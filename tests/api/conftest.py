from tests.finetune.conftest import cli, files, stored

__all__ = ["cli", "files", "stored"]
