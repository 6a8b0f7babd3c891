import asyncio

from relspace.apps.service import batching


def test_jobs_share_a_call_but_not_a_failure(monkeypatch):
    monkeypatch.setattr(batching, "ITEMS_AT_ONCE", 4)
    calls = []

    def inverses(numbers):
        calls.append(numbers)
        return [1 / number for number in numbers]

    async def submit_all():
        batcher = batching.Batcher()
        jobs = [(inverses, [1, 2]), (sorted, [9, 8]), (inverses, [4, 5]), (inverses, [0]), (inverses, [10])]
        results = await asyncio.gather(*(batcher.submit(*job) for job in jobs), return_exceptions=True)
        batcher.close()
        return results

    results = asyncio.run(submit_all())
    assert isinstance(results.pop(3), ZeroDivisionError)
    assert results == [[1, 0.5], [8, 9], [0.25, 0.2], [0.1]]
    assert calls == [[1, 2, 4, 5], [0, 10], [0], [10]]
