from relspace.pretrain.settings import PretrainingJob


def run(arguments: PretrainingJob) -> None:
    from relspace.pretrain.job import run_job

    run_job(arguments)
