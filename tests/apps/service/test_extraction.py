import relspace
from relspace.apps.service import extraction

TEXTS = ["Bill Gates founded Microsoft in Albuquerque.", {"id": "b", "text": "Ada Voss married Jonas Berg."}]


def test_the_service_extracts_what_python_does(service, monkeypatch):
    model = service.engine.version.opened.model
    monkeypatch.setattr(model, "matching", {"bar": 0.0, "temperature": 0.1})
    schema = [{"phrase": "founded by", "head": "ORG", "tail": "PER"}]
    status, answer = service.call("/extract", {"texts": TEXTS, "schema": schema, "min_score": 0})
    assert status == 200 and [(x["head"], x["tail"]) for x in answer["triples"]] == [
        ("Microsoft", "Bill Gates")
    ]
    assert answer["triples"] == relspace.extract(TEXTS, schema=schema, model=model, min_score=0)
    by_head = relspace.extract(TEXTS, model=service.engine.version.classifier)
    assert service.call("/extract", {"texts": TEXTS}) == (200, {"triples": by_head})


def test_bad_and_large_requests_are_refused(service, monkeypatch):
    def refusal(**fields):
        status, answer = service.call("/extract", {"texts": TEXTS} | fields)
        assert status == 422
        return answer["detail"]

    assert "'inverse' is not known" in refusal(schema=[{"phrase": "owns", "inverse": "owned by"}])
    assert "not both" in refusal(schema=[{"phrase": "owns"}], relations=["owns"])
    assert "in parts" in refusal(texts=["word " * 9_000] * 2)
    assert "'DRUG'" in refusal(entity_types=["DRUG"])
    monkeypatch.setattr(extraction, "MOST_PAIRS", 4)
    assert "8 entity pairs" in refusal()
