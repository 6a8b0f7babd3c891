#!/bin/sh
# Both a shell script and a Python one: `deepspeed launch/pretrain.sh ...` runs it with Python, once a rank,
# and `bash launch/pretrain.sh ...` runs `relspace pretrain`, which starts a rank on each local GPU.
""":"
checkout_python="$(dirname "$0")/../.venv/bin/python"
if command -v relspace >/dev/null; then exec relspace pretrain "$@"; fi
if [ -x "$checkout_python" ]; then exec "$checkout_python" -m relspace pretrain "$@"; fi
exec python3 -m relspace pretrain "$@"
":"""

import sys

from relspace.apps.cli import run_process

if __name__ == "__main__":
    run_process(["pretrain", *(word for word in sys.argv[1:] if not word.startswith("--local_rank="))])
