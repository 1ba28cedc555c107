"""The command's reader in one call."""

from whyfit._table.files.reader import Reading, TableFile, joined, same_column, written


def reading(path, options, notes):
    return Reading(TableFile(path, options, notes), notes)


def read_file(path, options, notes):
    """The typed columns, with those in `options.verbatim` as they are written."""
    file = TableFile(path, options, notes)
    copied = [same_column(name, file.names) for name in options.verbatim]
    frame = Reading(file, notes, drop=[*options.drop, *copied]).whole()
    return frame.assign(**joined([written(part, copied) for part in file.parts()]))
