"""All the fits of one set of settings, and how their results become one."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pyg_stock.data import Market
from pyg_stock.data.graph.compute import FEATURE_VERSION
from pyg_stock.data.splits import Fold
from pyg_stock.errors import UserError
from pyg_stock.inference.header import SCORES, MarketStamp
from pyg_stock.inference.manifest import Manifest, versions
from pyg_stock.inference.model_code import code_checksums, source_checksum
from pyg_stock.inference.run import Fitted, Key, load_run
from pyg_stock.inference.settings import Settings
from pyg_stock.inference.snapshots import Snapshot
from pyg_stock.training.folder import RunFolder
from pyg_stock.training.plan import Plan, panel_key, plan_folds, plan_run
from pyg_stock.training.pool.jobs import Done, Epoch, Job

_KEYS = ["date", "symbol"]


class Ensemble:
    """Folds x members. With a ``folder``, each epoch is saved as it comes in.

    Args:
        folds: By default those that the settings ask for.
        first: The number of the first of them.

    Attributes:
        keys: The fold and member of each job.
        inherited: Weights that belong to the run, and that no job fits.
        like: The run that is resumed, if it was begun with earlier definitions of the features.
        panel_key: Ensembles that agree in it can share a panel.
        seconds: The time budget of each job.
    """

    def __init__(
        self,
        market: Market,
        settings: Settings,
        folder: RunFolder | None,
        folds: Sequence[Fold] = (),
        first: int = 0,
    ) -> None:
        self.settings, self.folder = settings, folder
        folds = list(folds or plan_folds(market, settings))
        self.folds = dict(enumerate(folds, first))
        self.keys = [(f, m) for f in self.folds for m in range(settings.members)]
        self.inherited: dict[Key, Snapshot] = {}
        earlier = folder.earlier if folder else None
        self.like = earlier if earlier and earlier.feature_version != FEATURE_VERSION else None
        inputs = self.like and (self.like.feature_version, self.like.features, self.like.relations)
        self.panel_key = panel_key(market, settings, folds), inputs
        self.seconds = math.inf
        self._checkpoints: dict[Key, Snapshot] = {}
        self._weights: dict[Key, Snapshot] = {}
        self._members: dict[Key, np.ndarray] = {}
        self._tables: dict[int, pd.DataFrame] = {}

    def rough_seconds(self, market: Market) -> list[float]:
        """For each job, a guess that is good enough to tell whether more processes would pay."""
        budget, costs = 60 * (self.settings.minutes or math.inf), []
        for number, fold in self.folds.items():
            days, settings = fold.train, self.settings_of(number)
            nodes = np.count_nonzero(market.mask[days.start : days.stop])
            epoch = 4e-3 * len(days) / settings.days_per_step
            epoch += nodes * (1e-4 if settings.features == "window" else 4e-6)
            epochs = settings.epochs + settings.pretrain_epochs or settings.refit_epochs
            costs.append(min(epoch * epochs, budget))
        return costs * self.settings.members

    def divide_budget(self, slots: int) -> None:
        """Share the settings' minutes among the jobs, which run ``slots`` at a time."""
        if minutes := self.settings.minutes:
            self.seconds = 60 * minutes / math.ceil(len(self.keys) / slots)

    def plan(self, market: Market) -> Plan:
        return plan_run(market, self.settings, list(self.folds.values()), self.like)

    def begin(self, plan: Plan, market: Market, stamp: MarketStamp) -> None:
        self.groups = plan.groups.to_frame("industry", market.symbols) if plan.groups else None
        self.manifest = self.describe(plan, stamp)
        if self.folder:
            self.folder.begin(self.manifest, self.groups, self.inherited)

    def describe(self, plan: Plan, stamp: MarketStamp) -> Manifest:
        panel, folds = plan.panel, self.folds.values()
        return Manifest(
            versions=versions(),
            settings=self.settings,
            source=source_checksum(self.settings.model),
            code=code_checksums(self.settings.model),
            stand_in_groups=plan.groups is not None,
            folds=[fold.describe(panel.dates) for fold in folds],
            features=panel.features,
            feature_version=panel.feature_version,
            relations=tuple(panel.relations),
            market=stamp,
            symbols=[tuple(panel.symbols[panel.stocks(fold.train)]) for fold in folds],
        )

    def label(self, key: Key) -> list[str]:
        """The words that tell a job from the others."""
        counts = {"fold": (key[0], len(self.folds)), "member": (key[1], self.settings.members)}
        return [f"{name} {at + 1}/{count}" for name, (at, count) in counts.items() if count > 1]

    def settings_of(self, fold: int) -> Settings:
        return self.settings

    def job(self, key: Key) -> Job:
        checkpoint = self.folder.checkpoint(key) if self.folder else self._checkpoints.get(key)
        fold, member = key
        return Job(self.settings_of(fold), self.folds[fold], member, self.seconds, checkpoint)

    def keep(self, key: Key, epoch: Epoch) -> None:
        if self.folder:
            self.folder.save_epoch(key, epoch.weights, epoch.checkpoint)
        else:
            self._checkpoints[key] = epoch.checkpoint

    def collect(self, key: Key, done: Done) -> Fitted | None:
        """Take in one job's result, and return the whole once it is the last."""
        fold, columns = key[0], done.scores.columns.drop(_KEYS)
        self._checkpoints.pop(key, None)
        self._weights[key] = done.weights
        self._members[key] = done.scores[columns].to_numpy()
        self._tables.setdefault(fold, done.scores[_KEYS].copy())
        self.manifest.parameters = max(self.manifest.parameters, done.parameters)
        members = [(fold, member) for member in range(self.settings.members)]
        if all(member in self._members for member in members):
            # Summed in a fixed order, whichever member ended first.
            self._tables[fold][columns] = sum(map(self._members.pop, members)) / len(members)
        return self._finish() if len(self._weights) == len(self.keys) else None

    def results(
        self, weights: dict[Key, Snapshot], scores: dict[int, pd.DataFrame]
    ) -> tuple[dict[Key, Snapshot], dict[str, pd.DataFrame]]:
        """The weights and the tables to keep, of those that the jobs and the folds came to."""
        return weights, {SCORES: pd.concat(map(scores.pop, self.folds), ignore_index=True)}

    def _finish(self) -> Fitted:
        weights, tables = self.results(self._weights, self._tables)
        for table in tables.values():
            _check_scores(table, self.settings)
        self.manifest.finished = True
        # What changed during the fit, such as a counter, is the model's state and not its code.
        unchanged = code_checksums(self.settings.model).items()
        self.manifest.code = dict(each for each in self.manifest.code.items() if each in unchanged)
        if self.folder:
            self.folder.finish(weights, tables)
            return load_run(self.folder.path, self.settings.model)
        records = {key: weights[key].record for key in self.keys}
        return Fitted(
            self.manifest, self.groups, records, weights.__getitem__, lambda: tables[SCORES]
        )


def _check_scores(scores: pd.DataFrame, settings: Settings) -> None:
    values = scores.drop(columns=_KEYS).to_numpy()
    if not (finite := np.isfinite(values).all(axis=1)).all():
        day, symbol = scores[_KEYS].iloc[finite.argmin()]
        raise UserError(
            f"{settings.model} gave {np.count_nonzero(~finite):,} scores that are not finite, the "
            f"first for {symbol} on {day:%Y-%m-%d}. Look for absurd values with pyg-stock inspect."
        )
    days = scores["date"].to_numpy()
    if not (values[1:] != values[:-1])[days[1:] == days[:-1]].any():
        raise UserError(
            f"The scores of {settings.model} are constant across stocks on every test day, so they "
            f"rank nothing. Check that the prices move, and try a lower lr (now {settings.lr:g})."
        )
