"""The commands and their flags. Heavy modules load inside a command, so that --help is quick."""

import atexit
import gc
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from whyfit._cli.console import running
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


def _option(help: str, metavar: str | None = None, *flags: str) -> Any:
    return typer.Option(*flags, help=help, metavar=metavar, show_default=False)


def _output(help: str) -> Any:
    return typer.Option("--output", "-o", help=help, metavar="FILE", readable=False)


Data = Annotated[
    Path, typer.Argument(metavar="DATA", help="A CSV, TSV, Parquet, xlsx, xls or ods file.")
]
Target = Annotated[str | None, _option("The column to predict.", "COLUMN", "--target", "-t")]
Model = Annotated[
    Path | None,
    _option("A model: whyfit's JSON, an XGBoost, LightGBM or CatBoost file, or skops.", "FILE"),
]
Trust = Annotated[
    bool, _option("Load a pickle or joblib model. That runs code in it.", None, "--trust-pickle")
]
Label = Annotated[str | None, _option("The class to explain.", "CLASS")]
Units = Annotated[
    str | None, _option("prediction, probability, log_odds or raw.", "UNITS", "--units")
]
Columns = Annotated[
    Path | None, _option("A TOML file of labels, units, groups, constraints and wording.", "FILE")
]
Drop = Annotated[list[str] | None, _option("A column to leave out. Repeatable.", "COLUMN")]
Keep = Annotated[
    list[str] | None,
    _option(
        "A column to model though it looks like an identifier or a leak. Repeatable.", "COLUMN"
    ),
]
Categorical = Annotated[
    list[str] | None, _option("A column whose cells are labels, not amounts. Repeatable.", "COLUMN")
]
Special = Annotated[
    list[str] | None,
    _option(
        "Values that are codes, not amounts, such as months=-7,-8. Repeatable.", "COLUMN=CODES"
    ),
]
Background = Annotated[
    Path | None,
    _option("Rows to compare with. [default: the model's training rows, or else DATA]", "FILE"),
]
Header = Annotated[
    str | None,
    _option(
        "For a file without a row of names: the names, with commas between, or 'none'.", "NAMES"
    ),
]
Sep = Annotated[str | None, _option("The separator: one character, 'tab' or 'space'.", "CHAR")]
Decimal = Annotated[str | None, _option("The decimal mark: . or ,", "CHAR")]
Encoding = Annotated[str | None, _option("The text encoding, if not UTF-8.", "NAME")]
Sheet = Annotated[str | None, _option("The sheet of a workbook.", "NAME")]
DateFormat = Annotated[str | None, _option("How dates are written, such as %d/%m/%Y.", "FORMAT")]
Seed = Annotated[int, typer.Option(help="The seed for everything that is sampled.", metavar="N")]
Quiet = Annotated[bool, _option("Show no progress or notes.", None, "--quiet", "-q")]
Page = Annotated[Path, _output("The HTML file to write.")]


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


def _flags(context: typer.Context) -> Any:
    from whyfit._cli.flags import Flags

    return Flags.of(context.params)


@app.command(cls=_Command)
def demo(output: Page = Path("report.html"), quiet: Quiet = False) -> None:
    """Write the report for the bundled table of shop orders."""
    with running(quiet) as notes:
        from whyfit._cli import reporting

        reporting.demo(output, notes)


@app.command(cls=_Command)
def report(
    context: typer.Context,
    data: Data,
    target: Target = None,
    output: Page = Path("report.html"),
    rows: Annotated[int, typer.Option(help="How many rows the picker offers.", metavar="N")] = 24,
    model: Model = None,
    background: Background = None,
    trust_pickle: Trust = False,
    label: Label = None,
    units: Units = None,
    columns: Columns = None,
    drop: Drop = None,
    keep: Keep = None,
    categorical: Categorical = None,
    special: Special = None,
    header: Header = None,
    sep: Sep = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    date_format: DateFormat = None,
    seed: Seed = 0,
    quiet: Quiet = False,
) -> None:
    """Fit two models, compare and explain them, in one HTML file.

    A fifth of the rows is held out. A penalised linear model and gradient-boosted trees are fitted
    to the rest. With --model, that model is explained on every row instead.
    """
    with running(quiet) as notes:
        from whyfit._cli import reporting

        reporting.run(_flags(context), output, rows, notes)


@app.command(cls=_Command)
def fit(
    context: typer.Context,
    data: Data,
    target: Target = None,
    output: Annotated[Path, _output("The JSON file to write.")] = Path("model.json"),
    l1_ratio: Annotated[
        float | None, _option("From 0 (ridge) to 1 (lasso).", "SHARE", "--l1-ratio")
    ] = None,
    rule: Annotated[
        str,
        typer.Option(
            help="min: the best penalty. 1se: the simplest model near it.", metavar="min|1se"
        ),
    ] = "min",
    drop: Drop = None,
    keep: Keep = None,
    categorical: Categorical = None,
    special: Special = None,
    header: Header = None,
    sep: Sep = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    date_format: DateFormat = None,
    seed: Seed = 0,
    quiet: Quiet = False,
) -> None:
    """Fit a penalised linear model, save it, and print its summary."""
    with running(quiet) as notes:
        from whyfit._cli import fitting

        fitting.run(_flags(context), output, l1_ratio, rule, notes)


@app.command(cls=_Command)
def explain(
    context: typer.Context,
    data: Data,
    model: Model = None,
    output: Annotated[
        Path | None, _output("A .csv, .tsv, .json or .parquet file. [default: stdout]")
    ] = None,
    form: Annotated[
        str | None,
        _option(
            "csv, tsv, json or parquet. [default: the file's ending, or csv]", "NAME", "--format"
        ),
    ] = None,
    background: Background = None,
    ids: Annotated[
        list[str] | None, _option("A column to copy to the output. Repeatable.", "COLUMN", "--id")
    ] = None,
    reasons: Annotated[
        int, typer.Option(help="Reasons in words for each row; 0 for none.", metavar="N")
    ] = 4,
    trust_pickle: Trust = False,
    label: Label = None,
    units: Units = None,
    columns: Columns = None,
    drop: Drop = None,
    categorical: Categorical = None,
    header: Header = None,
    sep: Sep = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    date_format: DateFormat = None,
    seed: Seed = 0,
    quiet: Quiet = False,
) -> None:
    """Write each row's prediction, Shapley values and reasons."""
    with running(quiet) as notes:
        from whyfit._cli import explaining

        wanted = explaining.Wanted(output, form, tuple(ids or ()), reasons)
        explaining.run(_flags(context), wanted, notes)


def main() -> None:
    # Importing and compiling make millions of lasting objects, which are searched in vain.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)  # or they are all searched once more on the way out
    app(prog_name="whyfit")
