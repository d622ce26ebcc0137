"""Fitting one or many sets of settings on a market, in one pool of workers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, cast

from pyg_stock.data import Market
from pyg_stock.errors import UserError
from pyg_stock.inference.header import SCORES, MarketStamp
from pyg_stock.inference.run import Fitted, load_run
from pyg_stock.inference.settings import Settings
from pyg_stock.training.folder import RunFolder
from pyg_stock.training.pool import Display, Ensemble, Executor, OnEpoch, Schedule, start_executor

Outcomes = list[Fitted | Exception]
MakeEnsemble = Callable[[Market, Settings, RunFolder | None], Ensemble]


def fit(
    market: Market,
    settings: Settings,
    *,
    workers: int | None = None,
    cluster: str | None = None,
    progress: bool = True,
    on_epoch: OnEpoch | None = None,
) -> Fitted:
    """Fit every fold and member in memory, with no evaluation, report or saved files.

    Args:
        settings: From :func:`resolve_settings`. Its ``minutes`` bound the fitting by the clock.
        workers: Fits at a time. By default one a core or GPU, and one in all for a tiny run.
        cluster: The address of a Ray cluster to fit on.
        on_epoch: Called here with an :class:`EpochEnd` after each epoch. True stops that fit.
    """
    (fitted,) = fit_all(
        market, [settings], workers=workers, cluster=cluster, progress=progress, on_epoch=on_epoch
    )
    return cast(Fitted, fitted)


def fit_many(
    market: Market,
    settings: Sequence[Settings],
    *,
    workers: int | None = None,
    cluster: str | None = None,
    progress: bool = True,
    on_epoch: OnEpoch | None = None,
) -> list[Fitted]:
    """:func:`fit` for several seeds, models or variants, which share panels where they can.

    Here the ``minutes`` of each are the summed time of its fits. They so buy the same work
    whatever the number of members and workers.
    """
    found = fit_all(
        market,
        settings,
        workers=workers,
        cluster=cluster,
        progress=progress,
        on_epoch=on_epoch,
        summed_minutes=True,
    )
    return cast(list[Fitted], found)


def fit_all(market: Market, settings: Sequence[Settings], **options: Any) -> Outcomes:
    """Queue fits and run them. The ``options`` are those of :func:`queued_fits`."""
    with queued_fits(market, settings, **options) as run_fits:
        return run_fits()


@contextmanager
def queued_fits(
    market: Market | Sequence[Market],
    settings: Sequence[Settings],
    *,
    folders: Sequence[RunFolder] = (),
    workers: int | None = None,
    cluster: str | None = None,
    progress: bool = True,
    on_epoch: OnEpoch | None = None,
    summed_minutes: bool = False,
    keep_going: bool = False,
    make: MakeEnsemble = Ensemble,
) -> Iterator[Callable[[], Outcomes]]:
    """Build the panels, and yield the call that runs the fits, which needs the market no more.

    This is the one path behind :func:`fit`, :func:`fit_many`, ``train``, ``compare`` and
    ``update``.

    Args:
        market: One for all, or one for each of the settings.
        folders: A folder for each of the settings, if they are to be saved.
        keep_going: Return an error in the place of its settings' result, instead of raising it.
        make: Gives the jobs of each of the settings.
    """
    if len(devices := {each.device for each in settings}) > 1:
        raise UserError(f"Fits in one pool need one device, not {' and '.join(sorted(devices))}.")
    markets = [market] * len(settings) if isinstance(market, Market) else list(market)
    stamps = {each: MarketStamp.of(each) for each in set(markets)}
    for number, folder in enumerate(folders):
        folder.check_market(markets[number])

    with Display(progress) as display, ExitStack() as stack:
        schedule, executor = Schedule(list(settings), display, keep_going, on_epoch), None
        if ensembles := _unfinished(markets, folders, schedule, make):
            costs = [s for n, each in ensembles.items() for s in each.rough_seconds(markets[n])]
            scratch = folders[0].output.scratch if folders else None
            pool = start_executor(devices.pop(), workers, cluster, costs, scratch)
            executor = stack.enter_context(pool)
            for ensemble in ensembles.values():
                ensemble.divide_budget(1 if summed_minutes else executor.slots)
            keys = {n: (id(markets[n]), each.panel_key) for n, each in ensembles.items()}
            for key, first in {key: n for n, key in keys.items()}.items():
                sharing = {n: each for n, each in ensembles.items() if keys[n] == key}
                _queue(sharing, markets[first], stamps[markets[first]], executor, schedule)
        del market, markets, stamps

        def run_fits() -> Outcomes:
            if executor:
                executor.run(schedule)
            return schedule.close()

        yield run_fits


def _unfinished(
    markets: Sequence[Market], folders: Sequence[RunFolder], schedule: Schedule, make: MakeEnsemble
) -> dict[int, Ensemble]:
    """The ensembles that are left to fit, once finished runs have become outcomes."""
    ensembles = {}
    for number, settings in enumerate(schedule.settings):
        folder = folders[number] if folders else None
        with schedule.guard(number):
            if folder and folder.earlier and folder.earlier.finished:
                folder.earlier.read_file(folder.path, SCORES)
                schedule.outcomes[number] = load_run(folder.path, settings.model)
            else:
                ensembles[number] = make(markets[number], settings, folder)
    return ensembles


def _queue(
    sharing: dict[int, Ensemble],
    market: Market,
    stamp: MarketStamp,
    executor: Executor,
    schedule: Schedule,
) -> None:
    """Build the ensembles' panel and hand it over, so that no second copy outlives this call."""
    plan = panel = None
    for number, ensemble in sharing.items():
        with schedule.guard(number):
            plan = plan or ensemble.plan(market)
            panel = panel or executor.share(plan.panel)
            ensemble.begin(plan, market, stamp)
            schedule.add(number, ensemble, panel)
