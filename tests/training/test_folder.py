import errno
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pyg_stock.data import read_market
from pyg_stock.errors import DataWarning, UserError
from pyg_stock.training import load_run
from pyg_stock.training.folder import RunsOutput
from pyg_stock.training.memory import memory_mapped
from tests.training import golden, toys
from tests.training.toys import contents, fail_at_write, interrupt, save_run


@pytest.mark.parametrize(
    "error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")]
)
def test_a_run_stopped_at_any_write_resumes_to_the_same_scores(market, tmp_path, error):
    settings = {"epochs": 1, "refit_epochs": 1, "horizons": (1,)}
    market = market.between(end=market.dates[150])
    whole = save_run(market, tmp_path / "whole", **settings)
    for number in range(0, 16, 3 if isinstance(error, OSError) else 1):
        out = tmp_path / str(number)
        with pytest.MonkeyPatch.context() as patch, pytest.raises((UserError, KeyboardInterrupt)):
            fail_at_write(patch, number, error)
            save_run(market, out, **settings)
        resumed = save_run(market, out, resume=True, **settings)
        assert resumed.scores.equals(whole.scores)
        assert resumed.history["loss"].equals(whole.history["loss"])
        assert {p.name for p in out.rglob("*")} == {p.name for p in whole.folder.rglob("*")}


@pytest.mark.parametrize("model", ["factorgcl", "mstnn", "lightgbm"])
def test_built_in_models_resume_exactly(market, tmp_path, model):
    if model == "lightgbm":
        pytest.importorskip("lightgbm")
    settings = {"model": model, "epochs": 1, "refit_epochs": 1, "horizons": (1,)}
    whole = save_run(market, tmp_path / "whole", **settings)
    interrupt(market, tmp_path / "cut", 1, **settings)
    assert save_run(market, tmp_path / "cut", resume=True, **settings).scores.equals(whole.scores)


def test_resume_repeats_no_saved_epoch(market, tmp_path):
    interrupt(market, tmp_path, epochs=3)
    with pytest.warns(DataWarning):
        before = load_run(tmp_path, toys.Linear).history
    after = save_run(market, tmp_path, resume=True, epochs=3, device="cpu").history
    assert len(before) == 2 and after[:2].equals(before)


def test_an_interrupted_run_has_a_model_and_no_scores(market, tmp_path):
    interrupt(market, tmp_path, members=2, walk_forward="8m:3m:4m", horizons=(1,))
    with pytest.warns(DataWarning, match="unfinished.* 1 of 4 fits"):
        run = load_run(tmp_path, toys.Linear)
    assert len(run.folds) == len(run.models()) == 1 and not run.finished
    with pytest.raises(UserError, match="no scores yet.*--resume"):
        _ = run.scores


def test_two_runs_cannot_share_a_folder(market, tmp_path):
    with RunsOutput(tmp_path), pytest.raises(UserError, match="Another command is writing"):
        save_run(market, tmp_path, overwrite=True)
    assert not contents(tmp_path)


def test_earlier_work_is_never_overwritten_unasked(market, tmp_path):
    save_run(market, tmp_path / "done")
    interrupt(market, tmp_path / "cut")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "report.html").write_text("mine", "utf-8")
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "run.json").write_text("{}", "utf-8")
    before = contents(tmp_path)
    for name, resume, message in (
        ("done", False, "a finished run.*--overwrite"),
        ("cut", False, "an unfinished run.*--resume"),
        ("mine", False, "report.html is in the way"),
        ("mine", True, "report.html is in the way"),
        ("other", True, "not written by pyg-stock"),
        ("mine/report.html", False, "Cannot write"),
    ):
        with pytest.raises(UserError, match=message):
            save_run(market, tmp_path / name, resume=resume)
    assert save_run(market, tmp_path / "done", resume=True).finished
    assert contents(tmp_path) == before


def test_overwrite_deletes_only_a_runs_own_files(market, tmp_path):
    save_run(market, tmp_path, members=2)
    mine = ["notes.txt", "weights/other.safetensors", "checkpoints/mine.pt"]
    for name in mine:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("earlier", "utf-8")
    save_run(market, tmp_path, overwrite=True)
    own = ["run.json", "scores.parquet", "weights/fold0-member0.safetensors"]
    assert contents(tmp_path).keys() == {*mine, *own}
    for name in ("groups.parquet", "scores.parquet"):
        (tmp_path / name).write_text("mine", "utf-8")
        with pytest.raises(UserError, match=f"{name} is in the way"):
            save_run(market, tmp_path, overwrite=True)
        (tmp_path / name).unlink()


def test_a_run_without_a_record_of_its_files_is_kept_or_replaced(tmp_path):
    market = read_market(golden.STORED / "format1" / "market")
    out = shutil.copytree(golden.STORED / "format1" / "mstnn", tmp_path / "run")
    stored = load_run(out).settings.model_dump()
    assert save_run(market, out, resume=True, **stored).scores.equals(load_run(out).scores)
    (out / "report.html").write_text("the run's", "utf-8")
    (out / "notes.txt").write_text("mine", "utf-8")
    assert save_run(market, out, overwrite=True, horizons=(1,)).settings.model.endswith("Linear")
    assert (out / "notes.txt").exists() and not (out / "report.html").exists()


def test_a_mistake_with_overwrite_costs_nothing(market, tmp_path):
    save_run(market, tmp_path)
    before = contents(tmp_path)
    for mistake in ({"universe": "NOPE"}, {"price": "open", "lag": 0}, {"model": toys.Diverging}):
        with pytest.raises(UserError):
            save_run(market, tmp_path, overwrite=True, **mistake)
    assert contents(tmp_path) == before


def test_a_run_that_failed_before_its_first_epoch_is_not_in_the_way(market, tmp_path):
    with pytest.raises(UserError, match="not finite"):
        save_run(market, tmp_path, toys.Diverging)
    assert save_run(market, tmp_path).finished


def test_resume_refuses_other_data_settings_or_code(market, tmp_path, monkeypatch):
    interrupt(market, tmp_path)
    before, close = contents(tmp_path), market.close.copy()
    close[-1] *= 1.01
    with pytest.raises(UserError, match="data of .* has changed"):
        save_run(replace(market, close=close), tmp_path, resume=True)
    with pytest.raises(UserError, match="epochs was 2, and is now 3"):
        save_run(market, tmp_path, resume=True, epochs=3)
    with pytest.raises(UserError, match="dropout was 0.2, and is now 0.5"):
        save_run(market, tmp_path, resume=True, dropout=0.5)
    monkeypatch.setattr(toys.Linear, "forward", lambda self, data: -self.net(data["stock"].x))
    with pytest.raises(UserError, match="the code of .*Linear has changed, in Linear.forward"):
        save_run(market, tmp_path, resume=True)
    assert contents(tmp_path) == before


def test_resume_names_a_truncated_checkpoint(market, tmp_path):
    interrupt(market, tmp_path)
    (path,) = Path(tmp_path, "checkpoints").iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(UserError, match=f"{path.name} is in the way: it has changed"):
        save_run(market, tmp_path, resume=True)
    path.unlink()
    assert save_run(market, tmp_path, resume=True).finished


def test_resume_notices_lost_scores(market, tmp_path):
    save_run(market, tmp_path)
    (tmp_path / "scores.parquet").unlink()
    with pytest.raises(UserError, match="scores.parquet is missing"):
        save_run(market, tmp_path, resume=True)


@pytest.mark.skipif(sys.platform != "linux", reason="only there may a name be any bytes")
def test_a_folder_whose_name_is_not_text(market, tmp_path):
    assert len(save_run(market, tmp_path / os.fsdecode("运行".encode("gbk"))).scores)


def test_a_memory_mapped_market_is_the_same_and_leaves_no_file(market, tmp_path):
    aside = memory_mapped(market, tmp_path)
    assert isinstance(aside.close.base, np.memmap)
    assert aside.fingerprint() == market.fingerprint()
    del aside
    assert not contents(tmp_path)
