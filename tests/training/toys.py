"""Quick models, sound and faulty, for the tests of runs."""

import itertools
import os
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from torch import nn

from pyg_stock.training import resolve_settings
from pyg_stock.training.fitting import fit_all
from pyg_stock.training.folder import RunFolder, RunsOutput

QUICK = {"epochs": 2, "members": 1, "refit_epochs": 0, "days_per_step": 64, "features": "basic"}


class Linear(nn.Module):
    """With dropout, so that a fit which resumed with another random state would show it."""

    def __init__(self, in_channels, out_channels, dropout: float = 0.2):
        super().__init__()
        self.net = nn.Sequential(nn.Dropout(dropout), nn.Linear(in_channels, out_channels))

    def forward(self, data):
        return self.net(data["stock"].x)


class Twin(Linear):
    pass


class Constant(Linear):
    def forward(self, data):
        return super().forward(data) * 0


class Diverging(Linear):
    def forward(self, data):
        return super().forward(data) * torch.inf


class UndefinedScores(Linear):
    def forward(self, data):
        return super().forward(data) * (1 if self.training else torch.nan)


class Broken(Linear):
    def forward(self, data):
        raise KeyError("no such thing")


class Crashing(Linear):
    """Takes its process down, as a lack of memory would. For workers only."""

    def forward(self, data):
        os._exit(9)


class Slow(Linear):
    def forward(self, data):
        time.sleep(0.02 * self.training)
        return super().forward(data)


class Stalling(Linear):
    """While the file ``$STALL`` exists, waits in its 20th step, and leaves its process id."""

    steps = 0

    def forward(self, data):
        self.steps += self.training
        flag = Path(os.environ.get("STALL", "no such file"))
        if self.steps == 20 and flag.exists():
            flag.with_name(f"{os.getpid()}.pid").touch()
            while flag.exists():
                time.sleep(0.05)
        return super().forward(data)


def quick(model=Linear, **settings):
    return resolve_settings(model, **(QUICK | settings))


def save_run(market, out, model=Linear, resume=False, overwrite=False, workers=1, **settings):
    """What ``train`` does, short of its evaluation and report."""
    resolved = quick(model, **settings)
    with RunsOutput(out, resume=resume, overwrite=overwrite) as output:
        folders = [RunFolder(output, resolved)]
        return fit_all(market, [resolved], folders=folders, workers=workers, progress=False)[0]


def fail_at_write(monkeypatch, number, error):
    """Let ``number`` files be written, and raise when the next is about to land."""
    count, fsync = itertools.count(), os.fsync

    def failing(descriptor):
        if next(count) == number:
            raise error
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", failing)


@contextmanager
def interrupted_after(saves):
    count, save = itertools.count(1), RunsOutput.save

    def saving(*arguments):
        save(*arguments)
        if next(count) == saves:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunsOutput, "save", saving)
        yield


def interrupt(market, out, after_epochs=2, **settings):
    with interrupted_after(after_epochs):
        save_run(market, out, **settings)


def contents(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found
