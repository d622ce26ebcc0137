import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from pyg_stock.errors import UserError
from pyg_stock.files import write_text
from pyg_stock.outputs import OutputFile, OutputFolder, written_files

NAMES = ["*.csv", "parts/*.txt"]
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links and file modes")


def write(folder, files, command="backtest", **options):
    with OutputFolder(folder, command, NAMES, **options) as out:
        for name, text in files.items():
            write_text(out.stage / name, text)
        out.publish()


def write_one(path, text, **options):
    with OutputFile(path, "predict", **options).writing() as scratch:
        scratch.write_text(text)


def contents(folder):
    paths = (p for p in folder.rglob("*") if p.is_file() and p.suffix not in (".json", ".lock"))
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


def test_a_rerun_leaves_no_stale_file_and_keeps_the_users(tmp_path):
    (tmp_path / "notes.md").write_text("mine")
    write(tmp_path, {"a.csv": "1", "b.csv": "1", "parts/c.txt": "1"})
    write(tmp_path, {"a.csv": "2"})
    assert contents(tmp_path) == {"a.csv": "2", "notes.md": "mine"}
    assert not any(path.is_dir() for path in tmp_path.iterdir())
    assert written_files(tmp_path) == {tmp_path / "a.csv": "backtest"}


@pytest.mark.parametrize("whose", ["no record", "has changed", "by pyg-stock evaluate", "an input"])
def test_what_is_in_the_way_is_refused_before_the_work(tmp_path, whose):
    path = tmp_path / "a.csv"
    if whose != "no record":
        write(tmp_path, {"a.csv": "mine"}, "evaluate" if "evaluate" in whose else "backtest")
    if whose in ("no record", "has changed"):
        path.write_text("edited")
    table = pd.DataFrame()
    table.attrs["path"] = path
    before = contents(tmp_path)
    inputs = [table, None] if whose == "an input" else []
    with pytest.raises(UserError, match=whose):
        OutputFolder(tmp_path, "backtest", NAMES, inputs=inputs).__enter__()
    assert contents(tmp_path) == before


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    with OutputFolder(tmp_path, "backtest", NAMES) as out:
        write_text(out.stage / "a.csv", "ours")
        (tmp_path / "a.csv").write_text("mine")
        with pytest.raises(UserError, match="in the way"):
            out.publish()
    assert contents(tmp_path) == {"a.csv": "mine"}


def test_one_command_at_a_time_holds_a_folder_but_single_files_go_on(tmp_path):
    with OutputFolder(tmp_path, "train", ["run.txt"]):
        with pytest.raises(UserError, match="Another command is writing"):
            write(tmp_path, {"a.csv": "1"})
        write_one(tmp_path / "picks.tsv", "1")
    write(tmp_path, {"a.csv": "1"})
    assert sorted(written_files(tmp_path).values()) == ["backtest", "predict"]


def test_work_that_fails_leaves_no_folder_and_names_the_real_path(tmp_path):
    folder = tmp_path / "new"
    with pytest.raises(UserError) as caught, OutputFolder(folder, "backtest", NAMES) as out:
        raise UserError(f"Cannot write {out.stage / 'a.csv'}")
    assert str(caught.value) == f"Cannot write {folder / 'a.csv'}"
    assert not folder.exists()


def test_a_rename_that_fails_undoes_the_others(tmp_path, monkeypatch):
    old = {"a.csv": "1", "b.csv": "1", "z.csv": "1"}
    write(tmp_path, old)
    replace = Path.replace

    def held_open(self, target):
        if target == tmp_path / "z.csv":
            raise PermissionError(13, "Access is denied")
        return replace(self, target)

    monkeypatch.setattr(Path, "replace", held_open)
    with pytest.raises(UserError, match="open elsewhere"):
        write(tmp_path, {"a.csv": "2", "c.csv": "2", "z.csv": "2"})
    assert contents(tmp_path) == old
    assert len(written_files(tmp_path)) == 3


KILLED = """
import os, sys
from pathlib import Path
from pyg_stock.outputs import OutputFolder
replace = Path.replace
Path.replace = lambda self, to: os._exit(9) if to.name == "b.csv" else replace(self, to)
with OutputFolder(sys.argv[1], "backtest", ["*.csv"]) as out:
    for name in "abc":
        (out.stage / f"{name}.csv").write_text("2")
    out.publish()
"""


def test_the_next_command_completes_a_replacement_that_was_killed(tmp_path):
    write(tmp_path, {"a.csv": "1", "b.csv": "1", "c.csv": "1", "d.csv": "1"})
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path]).returncode == 9
    (tmp_path / "c.csv").write_text("mine")
    with OutputFolder(tmp_path, "explain", []):
        pass
    assert contents(tmp_path) == {"a.csv": "2", "b.csv": "2", "c.csv": "mine"}


def test_adding_keeps_earlier_files_and_adopts_only_what_is_vouched_for(tmp_path):
    (tmp_path / "old.csv").write_text("ours")
    with OutputFolder(tmp_path, "train", NAMES, adopt=lambda p: p.read_text() == "ours") as out:
        assert out.earlier == ["old.csv"]
        write_text(out.stage / "parts/1.txt", "1")
        out.add()
        write_text(out.stage / "a.csv", "2")
        out.add(remove=["parts/*"])
    assert contents(tmp_path) == {"old.csv": "ours", "a.csv": "2"}


@posix
def test_links_and_permissions_stay(tmp_path):
    target, link = tmp_path / "desk" / "picks.csv", tmp_path / "picks.csv"
    write_one(target, "1")
    target.chmod(0o600)
    link.symlink_to(target)
    for text, writer in (("2", write_one), ("3", write_text)):
        writer(link, text)
        assert link.is_symlink()
        assert (target.read_text(), target.stat().st_mode & 0o777) == (text, 0o600)


@posix
def test_an_input_is_known_under_another_name(tmp_path):
    write_one(tmp_path / "picks.csv", "1")
    os.link(tmp_path / "picks.csv", tmp_path / "scores.csv")
    with pytest.raises(UserError, match="is an input"):
        OutputFile(tmp_path / "picks.csv", "predict", inputs=[tmp_path / "scores.csv"])


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 2}, "newer"), ({"files": {"../a.csv": ["backtest", ""]}}, "damaged")],
)
def test_a_record_that_cannot_be_trusted_is_refused(tmp_path, change, message):
    write(tmp_path, {"a.csv": "1"})
    record = tmp_path / ".pyg-stock.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | change))
    with pytest.raises(UserError, match=message):
        write(tmp_path, {"a.csv": "2"})
    assert contents(tmp_path) == {"a.csv": "1"}
