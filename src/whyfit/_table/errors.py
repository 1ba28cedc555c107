"""The error for rows that cannot be read or explained because of one column."""


class ColumnError(ValueError):
    """A column is absent, or has a cell that cannot be used. `column` is its name."""

    __module__ = "whyfit"

    def __init__(self, message: str, column: str) -> None:
        super().__init__(message)
        self.column = column

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (str(self), self.column)


class CellTypeError(ColumnError, TypeError):
    """The cell is of a type that no column holds, such as a list."""


class CellError(ColumnError):
    """One cell of a file or a request. `problem` goes on from the column's name."""

    def __init__(self, row: int, column: str, problem: str, joint: str = " ") -> None:
        super().__init__(f"row {row}, column {column!r}{joint}{problem}", column)
        self.row, self.problem = row, problem

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return ColumnError, (str(self), self.column)
