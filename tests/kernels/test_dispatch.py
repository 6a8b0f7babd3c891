from relspace.kernels.dispatch import missing_tool


def test_a_missing_compiler_or_header_is_named_with_its_remedy(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CC", "cc")
    assert missing_tool() is None
    monkeypatch.setattr("sysconfig.get_config_var", lambda name: str(tmp_path))
    assert "Python.h; run `apt-get install python3." in missing_tool()
    monkeypatch.delenv("CC")
    assert "gcc or clang" in missing_tool()
