"""The default recipes under the papers' protocols, beside LightGBM and reversal.

    python benchmarks/headline.py $PYG_STOCK_DATA/ashare --protocol factorgcl
    python benchmarks/headline.py $PYG_STOCK_DATA/nasdaq --protocol mstnn

Each seed is the run that `pyg-stock train DATA --protocol P --model M --seed S` makes. Runs are
kept under --out, so an interrupted benchmark goes on where it stopped.
"""

import argparse
from pathlib import Path

import pandas as pd
from measure import markdown_table, publish
from variants import spread

from pyg_stock import load_run, read_market
from pyg_stock.evaluation import evaluate_scores, paired_test
from pyg_stock.evaluation.backtest import BacktestSettings, run_backtest
from pyg_stock.training import resolve_settings
from pyg_stock.training.comparison import comparison_output
from pyg_stock.training.fitting import fit_all
from pyg_stock.training.folder import RunFolder
from pyg_stock.training.lineup import run_place

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("data", type=Path)
parser.add_argument("--protocol", choices=("factorgcl", "mstnn"), default="factorgcl")
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--lightgbm-seeds", type=int, default=3)
parser.add_argument("--out", type=Path, default=Path("runs/benchmarks/headline"))
args = parser.parse_args()

market, out = read_market(args.data), args.out / args.data.name
seeds = {args.protocol: args.seeds, "lightgbm": args.lightgbm_seeds}
entries = [
    resolve_settings(model, protocol=args.protocol, seed=seed)
    for model in reversed(seeds)
    for seed in range(seeds[model])
]
with comparison_output(out, resume=True, overwrite=False, inputs=()) as output:
    folders = [RunFolder(output, entry, run_place(entry)) for entry in entries]
    fit_all(market, entries, folders=folders)

figures, daily = [], {}
for folder in reversed(folders):
    run = load_run(folder.path)
    evaluation = evaluate_scores(run.scores, market, lag=run.settings.lag, detailed=False)
    metrics, model = evaluation.metrics, run.settings.model
    daily.setdefault(model, []).append(evaluation.daily_ic)
    own, trivial = {"model": model}, {"model": "trivial"}
    for h, found in metrics["horizons"].items():
        for key in ("ic", "icir", "rank_ic", "tradable_ic"):
            own[f"{key} {h}"], trivial[f"{key} {h}"] = found[key], found["reversal"][key]
    if args.protocol == "mstnn":
        trend = metrics["trend"]
        for key in ("accuracy", "f1", "mcc", "mcc_error", "auc", "up_share"):
            own[key], trivial[key] = trend[key], trend["always_up"].get(key)
        for lag, found in (("", metrics), (" at lag 1", metrics["lag_1"])):
            own[f"cirr{lag}"], trivial[f"cirr{lag}"] = (
                found["cirr"]["model"],
                found["cirr"]["reversal"],
            )
        late = metrics["lag_1"]["horizons"][1]
        own["ic at lag 1"], trivial["ic at lag 1"] = late["ic"], late["reversal"]["ic"]
    else:
        for index in ("CSI300", "CSI500"):
            traded = run_backtest(
                run.scores, market, BacktestSettings(universe=index), diagnostics=False
            )
            excess = traded.metrics["excess"]["after_costs"]
            own |= {f"{index} {key}": excess[key] for key in ("ar", "error", "ir", "romad")}
    figures.append(own | {"fit minutes": run.effort["seconds"] / 60})

table = pd.DataFrame([*figures, trivial]).set_index("model").astype(float)
columns = list(table.index.unique())
rows = [
    [name, *(spread(values[[model]]) if values[[model]].notna().all() else "" for model in columns)]
    for name, values in table.items()
]
if "lightgbm" in daily:
    ours, trees = (sum(daily[model]) / len(daily[model]) for model in seeds)
    for h in ours:
        lead = paired_test(ours[h], trees[h], h)
        rows.append([f"paired lead in ic {h}", f"{lead.mean:+.4f} ± {lead.error:.4f}", "", ""])
publish(out / "headline.md", f"{market}; seeds {seeds}", markdown_table(["", *columns], rows))
