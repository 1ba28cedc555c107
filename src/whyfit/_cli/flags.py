"""Every flag, stated once with its help. A command names those that it takes."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whyfit._checks import one_of, seed

if TYPE_CHECKING:
    from whyfit._table.files.options import FileOptions

Text = str | None
Texts = list[str] | None
File = Path | None


def option(help: str, metavar: str | None = None, *names: str) -> Any:
    # Not `readable`, which would refuse an output that may only be written, in typer's own words.
    return typer.Option(*names, help=help, metavar=metavar, readable=False)


@dataclass(frozen=True)
class Flags:
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A CSV, TSV, Parquet, xlsx, xls or ods file.")
    ]
    before: Annotated[
        Path, typer.Argument(metavar="BEFORE", help="The earlier table.", show_default=False)
    ] = Path()
    after: Annotated[
        Path, typer.Argument(metavar="AFTER", help="The later table.", show_default=False)
    ] = Path()
    saved: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A model that whyfit saved.", show_default=False)
    ] = Path("model.json")
    target: Annotated[Text, option("The column to predict.", "COLUMN", "--target", "-t")] = None
    rows: Annotated[int, option("How many rows the picker offers.", "N")] = 24
    kind: Annotated[str, option("linear, additive or scorecard.", "KIND")] = "linear"
    l1_ratio: Annotated[float | None, option("Linear: from 0 (ridge) to 1 (lasso).", "SHARE")] = (
        None
    )
    rule: Annotated[
        Text, option("Linear: the best penalty (the default), or the simplest near it.", "min|1se")
    ] = None
    pairs: Annotated[int | None, option("Additive: the most pairs. [default: 24]", "N")] = None
    good: Annotated[Text, option("Scorecard: the class that earns high points.", "CLASS")] = None
    points: Annotated[
        float | None, option("Scorecard: the total at --odds. [default: 600]", "N")
    ] = None
    odds: Annotated[
        float | None, option("Scorecard: good rows for each bad one. [default: 50]", "N")
    ] = None
    double: Annotated[
        float | None, option("Scorecard: points that double the odds. [default: 20]", "N")
    ] = None
    max_bins: Annotated[
        int | None, option("Scorecard: the most bins in a column. [default: 6]", "N")
    ] = None
    monotone: Annotated[
        Texts,
        option(
            "1 if the chance of --label, or the amount, never falls with it; or -1.", "COLUMN=SIGN"
        ),
    ] = None
    penalty_factor: Annotated[
        Texts, option("Linear: scales a column's penalty; 0 keeps it in.", "COLUMN=FACTOR")
    ] = None
    family: Annotated[
        Text, option("gaussian, binomial, multinomial, poisson, gamma or tweedie.", "NAME")
    ] = None
    power: Annotated[float | None, option("For tweedie: 1 to 2. [default: 1.5]", "P")] = None

    weight: Annotated[Text, option("How many rows each row stands for.", "COLUMN")] = None
    group: Annotated[Text, option("Rows that share it are not independent.", "COLUMN")] = None
    time: Annotated[Text, option("Hold out the rows that are latest by it.", "COLUMN")] = None
    offset: Annotated[Text, option("It adds to the model's raw score.", "COLUMN")] = None
    exposure: Annotated[Text, option("It multiplies the expected count.", "COLUMN")] = None
    threshold: Annotated[
        Text, option("Decide for --label above this probability: 0.08 or 8%. Or an amount.", "CUT")
    ] = None

    model: Annotated[
        File,
        option("A model: whyfit's JSON, an XGBoost, LightGBM or CatBoost file, or skops.", "FILE"),
    ] = None
    challenger: Annotated[
        File, option("A second model, judged on the same rows as --model.", "FILE")
    ] = None
    by: Annotated[Text, option("Give the performance for each level or bin of it.", "COLUMN")] = (
        None
    )
    trust_pickle: Annotated[
        bool, option("Load a pickle or joblib model. That runs code in it.", None, "--trust-pickle")
    ] = False
    background: Annotated[
        File,
        option("Rows to compare with. [default: the model's training rows, or else DATA]", "FILE"),
    ] = None
    label: Annotated[
        Text,
        option("The class that the numbers are about; with explain or serve, also 'all'.", "CLASS"),
    ] = None
    units: Annotated[
        Text, option("prediction, probability, log_odds or raw.", "UNITS", "--units")
    ] = None
    columns: Annotated[
        File, option("A TOML file of the columns' roles, wording and constraints.", "FILE")
    ] = None

    format: Annotated[
        Text, option("csv, tsv, json or parquet. [default: the file's ending, or csv]", "NAME")
    ] = None
    id: Annotated[
        Texts, option("A column that names the rows, to copy to the output. Repeatable.", "COLUMN")
    ] = None
    show: Annotated[
        Texts, option("Explain the row with this --id, or row number. Repeatable.", "ID")
    ] = None
    reasons: Annotated[int, option("Reasons in words for each row; 0 for none.", "N")] = 4
    adverse: Annotated[
        bool, option("Reasons only for rows that get --label, and against them.", None, "--adverse")
    ] = False
    recourse: Annotated[
        bool, option("Add the smallest change that turns the decision.", None, "--recourse")
    ] = False

    serve: Annotated[bool, option("Start the app, and write no file.", None, "--serve")] = False
    port: Annotated[int | None, option("0 for any free one. [default: 8000]", "N")] = None
    host: Annotated[Text, option("The address to listen on. [default: 127.0.0.1]", "ADDRESS")] = (
        None
    )
    allow_host: Annotated[
        Texts, option("Another name by which the server is called. Repeatable.", "NAME")
    ] = None

    table: Annotated[Text, option("The table or view to score, as one name.", "NAME")] = None
    schema: Annotated[
        Texts, option("What holds the table. Repeat it for a catalog, then a schema.", "NAME")
    ] = None
    dialect: Annotated[Text, option("postgresql, duckdb, sqlite or spark.", "NAME")] = None
    prefix: Annotated[str, option("Goes before the name of each added column.", "TEXT")] = ""
    codes: Annotated[int, option("Reason codes for each row.", "N", "--reasons")] = 0

    drop: Annotated[Texts, option("A column to leave out. Repeatable.", "COLUMN")] = None
    keep: Annotated[
        Texts, option("A seeming identifier or leak to model all the same. Repeatable.", "COLUMN")
    ] = None
    categorical: Annotated[
        Texts, option("A column whose cells are labels, not amounts. Repeatable.", "COLUMN")
    ] = None
    special: Annotated[
        Texts, option("Codes among amounts, such as months=-7,-8. Repeatable.", "COLUMN=CODES")
    ] = None

    header: Annotated[
        Text, option("For a file without a row of names: a,b,c or 'none'.", "NAMES")
    ] = None
    sep: Annotated[Text, option("The separator: one character, 'tab' or 'space'.", "CHAR")] = None
    decimal: Annotated[Text, option("The decimal mark: . or ,", "CHAR")] = None
    encoding: Annotated[Text, option("The text encoding, if not UTF-8.", "NAME")] = None
    sheet: Annotated[Text, option("The sheet of a workbook.", "NAME")] = None
    date_format: Annotated[Text, option("How dates are written: %d/%m/%Y, say.", "FORMAT")] = None
    seed: Annotated[int, option("The seed for everything that is sampled.", "N")] = 0
    quiet: Annotated[bool, option("Show no progress or notes.", None, "--quiet", "-q")] = False

    def __post_init__(self) -> None:
        seed(self.seed)

    def file_options(self, **more: Any) -> "FileOptions":
        from whyfit._table.files.options import FileOptions

        given = {field.name: getattr(self, field.name, None) for field in fields(FileOptions)}
        given["held"] = self.serve  # a server keeps the whole table anyway
        return FileOptions(**{name: value for name, value in given.items() if value} | more)

    def output_format(self, output: Path | None, *more: str) -> str:
        """That of --format, or else the output's ending. `more` are those beside a table's."""
        from whyfit._table.files.grid import extra
        from whyfit._table.files.writer import FORMATS

        ending = "" if output is None else output.suffix.lower().lstrip(".")
        form = (self.format or ending or "csv").lower()
        one_of("--format" if self.format else "The output's ending", form, (*FORMATS, *more))
        if form == "parquet" and output is None:
            raise ValueError("Parquet cannot go to standard output; name a file with -o.")
        if form == "parquet":
            extra("pyarrow.parquet", "parquet")  # before the long work, not after it
        return form

    def refuse_overwriting(self, output: Path) -> None:
        for source in (self.data, self.model, self.challenger, self.columns, self.background):
            if source and source.exists() and output.exists() and output.samefile(source):
                raise ValueError(f"{output} is also an input; give another name with -o.")
