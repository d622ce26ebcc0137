"""The program: its commands, and how warnings, mistakes and Ctrl-C reach the user."""

import atexit
import functools
import gc
import io
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NoReturn

import typer

from pyg_stock import __version__
from pyg_stock.cli import fitting, judging, using
from pyg_stock.cli.backtest import backtest
from pyg_stock.cli.inspecting import inspect
from pyg_stock.cli.options import with_groups
from pyg_stock.cli.output import doubts_shown, say, warn
from pyg_stock.errors import OUT_OF_MEMORY, DataWarning, UserError, out_of_memory

MISTAKE, USAGE, INTERRUPTED = 1, 2, 130
_RESUME = {
    "train": "The best weights so far are saved. Go on with the same command and --resume.",
    "compare": "Run the same command again to resume.",
    "demo": "Run the same command again to resume.",
}

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.callback(invoke_without_command=True)
def _program(
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Hypergraph stock prediction, from prices to tomorrow's picks. Start with: pyg-stock demo"""
    if version:
        say(f"pyg-stock {__version__}")
        raise typer.Exit


def _guarded(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            with warnings.catch_warnings():
                _print_data_warnings()
                command(**arguments)
        except KeyboardInterrupt:
            say(f"Interrupted. {_RESUME.get(command.__name__, '')}".strip(), error=True)
            raise typer.Exit(INTERRUPTED) from None
        except BrokenPipeError:
            raise
        except (UserError, OSError) as error:
            say(f"Error: {error}", "red", error=True)
            raise typer.Exit(MISTAKE) from None
        except Exception as error:
            if not out_of_memory(error):
                raise
            say(f"Error: {OUT_OF_MEMORY}", "red", error=True)
            raise typer.Exit(MISTAKE) from None

    return run


def _print_data_warnings() -> None:
    """Until the enclosing ``catch_warnings`` ends, print each distinct one as a plain line."""
    show_other = warnings.showwarning
    doubts_shown.clear()

    def show(message: Warning | str, category: type[Warning], *rest: Any, **named: Any) -> None:
        if issubclass(category, DataWarning):
            warn(str(message))
        else:
            show_other(message, category, *rest, **named)

    warnings.simplefilter("always", DataWarning)
    warnings.showwarning = show


for _command in (
    *(fitting.demo, inspect, fitting.train, fitting.compare),
    *(judging.evaluate, backtest, judging.export),
    *(using.predict, using.explain, using.audit),
):
    app.command()(_guarded(with_groups(_command)))


def _prepare_process() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the console's code page lacks must not end a finished command in a traceback.
        sys.stdout.reconfigure(errors="replace")
    # Searching torch's modules for garbage, as they load and again at exit, costs over a second.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run ``pyg-stock`` and exit with its status."""
    if arguments is None:
        _prepare_process()
        arguments = sys.argv[1:]
    try:
        status = app(arguments or ["--help"], prog_name="pyg-stock", standalone_mode=False)
    except Exception as error:
        # Usage errors are click's or typer's own, by typer's release, with no public common base.
        if not hasattr(error, "format_message"):
            raise
        command = getattr(getattr(error, "ctx", None), "command_path", "pyg-stock")
        message = " ".join(error.format_message().split()).removesuffix(".")
        say(f"Error: {message} (see {command} --help).", "red", error=True)
        status = USAGE
    sys.exit(status or 0)
