"""The commands and their flags. Heavy modules load inside a command, so that --help is quick."""

import atexit
import gc
import inspect
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from whyfit._checks import refuse_options
from whyfit._cli.console import ShownNotes, running
from whyfit._cli.flags import Flags, option
from whyfit._version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class _Command(TyperCommand):
    """Refuses a second value for a flag that takes one, where the parser would drop the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for flag in given:
            if given.count(flag) > 1 and not (flag.multiple or getattr(flag, "is_flag", False)):
                with running(quiet=True):
                    raise ValueError(f"{flag.opts[0]} is given more than once; it takes one value.")
        return super().parse_args(ctx, args)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"whyfit {__version__}")
        raise typer.Exit


@app.callback()
def _overview(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Fit and explain models of tabular data. Start with: whyfit demo"""


def _command(names: str, output: str = "", default: Path | None = None) -> Callable[[Any], None]:
    """Make `run(flags, output, notes)` a command with these flags. `output` is the help of -o."""
    every = dict(inspect.signature(Flags).parameters)
    kind = Annotated[Path | None, option(output, "FILE", "--output", "-o")]
    every["output"] = every["model"].replace(name="output", annotation=kind, default=default)
    for name in ("before", "after"):  # their defaults are for the commands that do not take them
        every[name] = every[name].replace(default=inspect.Parameter.empty)

    def register(run: Any) -> None:
        def command(output: Path | None = None, **given: Any) -> None:
            with running(given["quiet"]) as notes:
                run(Flags(given.pop("data", Path()), **given), output, notes)

        command.__signature__ = inspect.Signature([every[name] for name in names.split()])  # type: ignore[attr-defined]
        command.__annotations__ = {name: every[name].annotation for name in names.split()}
        app.command(run.__name__, cls=_Command, help=inspect.getdoc(run))(command)

    return register


_READING = "header sep decimal encoding sheet date_format seed quiet"
_FITTING = "family power weight group time offset exposure drop keep categorical special"
_PAGE = "The HTML file to write.", Path("report.html")


@_command("output serve port host allow_host quiet", "The HTML file. [default: report.html]")
def demo(flags: Flags, output: Path | None, notes: ShownNotes) -> None:
    """Write the report for the bundled table of shop orders, or serve its app."""
    where: dict[str, Any] = {"port": flags.port, "host": flags.host, "allow_host": flags.allow_host}
    with resources.as_file(resources.files("whyfit._cli") / "data") as folder:
        own = Flags(folder / "orders.csv", target="fraud", columns=folder / "orders.toml", **where)
        if flags.serve:
            refuse_options("with --serve, which writes no file", **{"--output": output})
            from whyfit._cli import serving

            serving.run(own, notes)
        else:
            named = {f"--{name.replace('_', '-')}": value for name, value in where.items()}
            refuse_options("without --serve", **named)
            from whyfit._cli import reporting

            reporting.run(own, output or _PAGE[1], notes)


@_command(
    "data target output rows id show model challenger by background trust_pickle label threshold "
    f"units columns {_FITTING} {_READING}",
    *_PAGE,
)
def report(flags: Flags, output: Path, notes: ShownNotes) -> None:
    """Fit three models, compare them and explain one, in one HTML file.

    A fifth of the rows is held out. A linear model, an additive model and gradient-boosted trees
    are fitted to the rest. The additive model is explained, unless another is clearly better.
    With --model, that model is explained on every row instead.
    """
    from whyfit._cli import reporting

    reporting.run(flags, output, notes)


@_command(
    "data target output kind monotone label columns l1_ratio rule penalty_factor pairs "
    f"good points odds double max_bins {_FITTING} {_READING}",
    "The JSON file to write.",
    Path("model.json"),
)
def fit(flags: Flags, output: Path, notes: ShownNotes) -> None:
    """Fit a linear model, additive model or scorecard, and print its summary."""
    from whyfit._cli import fitting

    fitting.run(flags, output, notes)


@_command(
    "data model output format background id reasons adverse recourse trust_pickle label threshold "
    f"units columns weight offset exposure drop categorical {_READING}",
    "A .csv, .tsv, .json or .parquet file. [default: stdout]",
    None,
)
def explain(flags: Flags, output: Path | None, notes: ShownNotes) -> None:
    """Write each row's prediction, decision, Shapley values and reasons."""
    from whyfit._cli import explaining

    explaining.run(flags, output, notes)


@_command(
    "data model target id port host allow_host background reasons adverse recourse trust_pickle "
    f"label threshold units columns {_FITTING} {_READING}"
)
def serve(flags: Flags, _: None, notes: ShownNotes) -> None:
    """Start a local app and API that explain any row, with what if and recourse.

    It prints a link that holds a random token, or takes the token from WHYFIT_TOKEN. Without
    --model, --target fits one as the report does.
    """
    from whyfit._cli import serving

    serving.run(flags, notes)


@_command(
    "before after model output format trust_pickle label threshold units columns weight group "
    f"offset exposure drop categorical {_READING}",
    "An .html page, or a .csv, .tsv, .json or .parquet table. [default: print it]",
    None,
)
def drift(flags: Flags, output: Path | None, notes: ShownNotes) -> None:
    """Say why the mean prediction differs between two tables, and which columns moved."""
    from whyfit._cli import drifting

    drifting.run(flags, output, notes)


@_command(
    "saved table schema dialect output prefix codes adverse label threshold columns quiet",
    "The SQL file to write. [default: stdout]",
    None,
)
def sql(flags: Flags, output: Path | None, notes: ShownNotes) -> None:
    """Write a model as one SELECT that scores a table in a database."""
    from whyfit._cli import querying

    querying.run(flags, output, notes)


def main() -> None:
    # Importing and compiling make millions of lasting objects, which are searched in vain.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)  # or they are all searched once more on the way out
    app(prog_name="whyfit")
