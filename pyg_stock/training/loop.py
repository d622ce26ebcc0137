"""The one training loop."""

import copy
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pyg_stock.data.graph import Panel
from pyg_stock.data.splits import Fold
from pyg_stock.errors import UserError
from pyg_stock.evaluation.metrics import daily_ic
from pyg_stock.inference.history import FitHistory
from pyg_stock.inference.scoring import score_days
from pyg_stock.inference.settings import Settings, build_model
from pyg_stock.training.epochs import plan_epoch
from pyg_stock.training.objective import model_loss
from pyg_stock.training.optimizer import Optimizer


class Fit:
    """One model on one fold: pretraining, epochs until validation stops improving, then a refit.

    An epoch depends only on the state before it and the seed, so a fit restored from
    :meth:`state` between epochs ends exactly as one left alone.

    Attributes:
        best: The model to score with: the averaged weights of the best epoch so far, or refitted.
        symbols: The stocks that it trains on, in the order of their slots.
    """

    # Beyond nn.Module, a model has whichever optional parts it chooses.
    model: Any
    average: Any
    best: Any

    def __init__(
        self,
        panel: Panel,
        fold: Fold,
        settings: Settings,
        member: int = 0,
        seconds: float = math.inf,
    ) -> None:
        self.fold, self.settings, self.member, self.budget = fold, settings, member, seconds
        stocks = panel.stocks(fold.train)
        self.symbols = tuple(panel.symbols[stocks])
        self.panel = panel.trained_on(self.symbols, fold.train.start)
        self.record = FitHistory()

        self._seed(0)
        self.model = build_model(settings, panel.features, len(stocks)).to(panel.x.device)
        if prepare := getattr(self.model, "prepare", None):
            prepare(panel.returns[0, fold.train.start : fold.train.stop][:, stocks])
        self.average, self.best = copy.deepcopy(self.model), copy.deepcopy(self.model)
        stock_days = int(panel.mask[fold.train.start : fold.train.stop].sum())
        self.optimizer = Optimizer(self.model, settings, stock_days)

    @property
    def phase(self) -> str | None:
        """What the next epoch does; None once the fit is finished."""
        record, settings = self.record, self.settings
        trained = record.count("train")
        pretraining = not trained and record.count("pretrain") < settings.pretrain_epochs
        if pretraining and record.seconds < self._deadline("pretrain"):
            return "pretrain"
        stopped = record.out_of_time or record.stale_epochs >= settings.patience
        if trained < settings.epochs and not stopped:
            return "train"
        refit = record.count("refit") < settings.refit_epochs and record.seconds < self.budget
        return "refit" if refit else None

    def run_epoch(self, on_step: Callable[[float], None] = lambda share: None) -> None:
        """Run the next epoch, telling ``on_step`` the share of it that is done."""
        record, phase = self.record, self.phase
        assert phase is not None
        origin = time.perf_counter() - record.seconds
        days = self.fold.train
        if phase == "refit":
            days = range(self.fold.train.start, self.fold.valid.stop)
            if not record.count("refit"):
                for model in (self.model, self.average):
                    model.load_state_dict(self.best.state_dict())

        deadline = origin + self._deadline(phase)
        loss = self._train(days, phase, deadline, on_step)
        valid_ic = self.validate() if phase == "train" else None
        record.seconds = time.perf_counter() - origin
        record.epochs.append(
            {"phase": phase, "seconds": record.seconds, "loss": loss, "valid_ic": valid_ic}
        )
        if phase == "train" and time.perf_counter() > deadline:
            record.out_of_time |= self.phase == "train"
        if phase != "train" or not record.stale_epochs:
            self.best.load_state_dict(self.average.state_dict())

    def validate(self) -> float | None:
        """The averaged weights' mean IC over the validation days and the horizons."""
        days = self.fold.valid
        scores = score_days(self.average, self.panel, days, self.settings)
        returns = self.panel.returns[:, days.start : days.stop].cpu().numpy()
        ics = np.array([daily_ic(*pair) for pair in zip(scores, returns, strict=False)])
        return float(np.nanmean(ics)) if np.isfinite(ics).any() else None

    def state(self) -> dict[str, Tensor]:
        """The live tensors that, with ``record``, let :meth:`restore` go on from here."""
        return self._modules().state_dict() | self.optimizer.state()

    def restore(self, tensors: dict[str, Tensor], record: FitHistory) -> None:
        modules = self._modules()
        modules.load_state_dict({key: tensors[key] for key in modules.state_dict()})
        self.optimizer.restore(tensors)
        self.record = record

    def _train(
        self, days: range, phase: str, deadline: float, on_step: Callable[[float], None]
    ) -> float:
        model, settings, record = self.model.train(), self.settings, self.record
        rng = self._seed(1 + len(record.epochs))
        steps = plan_epoch(self.panel, days, settings, getattr(model, "streaming", False), rng)
        if not steps:
            raise UserError("Too few stocks: no training day has two with 60 bars behind them.")
        started, losses, lr = time.perf_counter(), [], self._lr(phase)
        for stream, block in steps:
            data = stream.sample(model, block, training=True)
            if phase == "pretrain":
                loss = model.pretraining_loss(data)
            else:
                loss = model_loss(model, stream.advance(model, data), data, settings)
            self.optimizer.step(loss, lr)
            record.steps += 1
            self._update_average()
            losses.append(loss.detach())
            on_step(len(losses) / len(steps))
            if time.perf_counter() > deadline:
                break
        # Reading a loss waits for the device, so it is done once an epoch.
        mean = torch.stack(losses).mean().item()
        record.step_seconds += time.perf_counter() - started
        if not math.isfinite(mean):
            raise UserError(
                f"The loss of {settings.model} was not finite in epoch {len(record.epochs) + 1}. "
                f"Lower lr (now {settings.lr:g}), or look for absurd values with pyg-stock inspect."
            )
        return mean

    def _lr(self, phase: str) -> float:
        """A refit goes on at the rate that would have followed the best epoch."""
        age = self.record.count("train") - (self.record.stale_epochs if phase == "refit" else 0)
        return self.settings.lr * self.settings.lr_decay**age

    def _update_average(self) -> None:
        # The average forgets quickly at first, or a short fit would keep its initial weights.
        decay = min(self.settings.ema, self.record.steps / (self.record.steps + 9))
        with torch.no_grad():
            torch._foreach_lerp_(
                list(self.average.parameters()), self.optimizer.parameters, 1 - decay
            )
            for kept, new in zip(self.average.buffers(), self.model.buffers(), strict=True):
                kept.copy_(new)

    def _deadline(self, phase: str) -> float:
        """The fit's seconds at which a phase must end, leaving time for those after it."""
        train = 0.85 if self.settings.refit_epochs else 1.0
        return self.budget * {"pretrain": 0.25, "train": train, "refit": 1.0}[phase]

    def _modules(self) -> nn.Module:
        return nn.ModuleDict({"model": self.model, "average": self.average, "best": self.best})

    def _seed(self, epoch: int) -> np.random.Generator:
        rng = np.random.default_rng([self.settings.seed, self.member, epoch])
        torch.manual_seed(int(rng.integers(2**62)))
        return rng
