"""Metrics and backtests of a table of scores against a market. Imports no torch."""

from pyg_stock.evaluation.backtest import Backtest, BacktestSettings, run_backtest
from pyg_stock.evaluation.blend import Blend, blend_scores
from pyg_stock.evaluation.compare import Leaderboard, compare_results
from pyg_stock.evaluation.evaluate import Evaluation, evaluate_scores
from pyg_stock.evaluation.export import export_alphalens, export_qlib
from pyg_stock.evaluation.figures import EvaluationMetrics
from pyg_stock.evaluation.metrics import cirr, daily_ic, daily_rank_ic, icir, trend_metrics
from pyg_stock.evaluation.scores import ScorePanel
from pyg_stock.evaluation.standings import ModelResult
from pyg_stock.evaluation.tables import write_csv
from pyg_stock.evaluation.uncertainty import Estimate, estimate, holm, mean_error, paired_test

__all__ = [
    "Backtest",
    "BacktestSettings",
    "Blend",
    "Estimate",
    "Evaluation",
    "EvaluationMetrics",
    "Leaderboard",
    "ModelResult",
    "ScorePanel",
    "blend_scores",
    "cirr",
    "compare_results",
    "daily_ic",
    "daily_rank_ic",
    "estimate",
    "evaluate_scores",
    "export_alphalens",
    "export_qlib",
    "holm",
    "icir",
    "mean_error",
    "paired_test",
    "run_backtest",
    "trend_metrics",
    "write_csv",
]
