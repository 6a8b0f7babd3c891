from relspace.apps.cli import run_process

run_process()
