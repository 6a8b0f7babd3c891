import json

from relspace.apps.cli import main
from tests.data.samples import HEADER, ROWS, delimited, lines, opennre, write


def test_counts_lengths_repeats_and_overlap(tmp_path, capsys):
    first = write(tmp_path / "a.csv", delimited([HEADER, *ROWS, ROWS[0], [*ROWS[1][:3], "NA"]]))
    second = write(
        tmp_path / "b.jsonl", lines([opennre(*ROWS[0]), opennre("Köln, Zoë", "Köln", "Zoë", "NA")])
    )
    assert main(["inspect", str(first), str(second), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["relations"] == {"spouse": 2, "NA": 2, "founder": 1, "director": 1}
    assert [found[key] for key in ("instances", "sentences", "repeats", "relabelled")] == [6, 4, 1, 1]
    assert (found["no_relation"], found["no_relation_share"]) == ("NA", 2 / 6)
    assert found["words"] == {"min": 8, "median": 9, "p95": 11, "max": 11}
    assert found["overlap"] == {"sentences": 1, "entity_pairs": 2, "relations": 1}
    assert (found["format"], found["other"]["format"]) == ("table", "OpenNRE")


def test_text_from_the_file_cannot_steer_the_terminal(tmp_path, capsys):
    path = write(tmp_path / "a.jsonl", lines([opennre("\x1b[2JAda met Bo", "Ada", "Bo", "[bold]")]) + "{\n")
    assert main(["inspect", str(path), "--skip-bad-rows"]) == 0
    out = capsys.readouterr().out
    assert "\x1b" not in out and "100.0%  [bold]" in out and "bad rows skipped: 1" in out


def test_a_missing_file_is_one_message(tmp_path, capsys):
    assert main(["inspect", str(tmp_path / "none")]) == 2
    assert capsys.readouterr() == ("", f"relspace: {tmp_path / 'none'} does not exist\n")


def test_fewrel_against_wiki80(real_data, capsys):
    paths = [real_data / "fewrel/val_wiki.json.gz", real_data / "wiki80/dev.txt.gz"]
    main(["inspect", *map(str, paths), "--json", "--label-names", str(real_data / "fewrel/pid2name.json")])
    found = json.loads(capsys.readouterr().out)
    assert (found["instances"], found["sentences"], found["words"]["max"]) == (11_200, 10_996, 36)
    assert found["overlap"] == {"sentences": 1_147, "entity_pairs": 1_137, "relations": 16}
