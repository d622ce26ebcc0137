import json
from pathlib import Path

import numpy as np
import pytest

from pyg_stock.errors import UserError
from pyg_stock.files import atomic_path, changing, write_json, write_text


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    path = tmp_path / "new" / "result.txt"
    write_text(path, "银行\n")
    with pytest.raises(KeyboardInterrupt), atomic_path(path) as scratch:
        scratch.write_bytes(b"half")
        raise KeyboardInterrupt
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == "银行\n".encode()


def test_a_file_that_windows_holds_open_is_named(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(13, "Access is denied")

    path = tmp_path / "daily.csv"
    write_text(path, "old")
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(UserError, match=r"daily\.csv: Access is denied.*open elsewhere"):
        write_text(path, "new")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]
    monkeypatch.setattr(Path, "unlink", refuse)
    with pytest.raises(UserError, match="open elsewhere"), changing(path):
        path.unlink()


def test_an_undecodable_file_name_does_not_stop_a_report(tmp_path):
    write_text(tmp_path / "report.html", "prices \udcb9")
    assert (tmp_path / "report.html").read_bytes() == b"prices ?"


def test_json_is_strict(tmp_path):
    write_json(tmp_path / "a.json", {1: (np.float32("nan"), np.arange(2), float("inf"))})
    assert json.loads((tmp_path / "a.json").read_bytes()) == {"1": [None, [0, 1], None]}
