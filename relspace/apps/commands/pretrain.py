from relspace.pretrain.settings import Job

Arguments = Job


def run(arguments: Job) -> None:
    from relspace.pretrain.job import run_job

    run_job(arguments)
