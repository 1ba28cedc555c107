"""Line coverage of compiled kernels, which Python's tracer cannot see.

Each line is compiled with one more instruction, which sets that line's flag when it runs. numba's
own coverage option would count every line that is compiled, run or not.
"""

import ctypes
from pathlib import Path

import coverage
from llvmlite import binding, ir
from numba.core.caching import Cache
from numba.core.ir import Assign, Del, Var
from numba.core.lowering import Lower

import whyfit

SOURCE = Path(whyfit.__file__).parent
BYTE, INDEX = ir.IntType(8), ir.IntType(64)
flags = {}  # by file, one for each line


def is_placed_elsewhere(instruction):
    """Clean-up, and the copies that join branches, bear the place of a line that may not run."""
    value = getattr(instruction, "value", None)
    is_copy = isinstance(instruction, Assign) and isinstance(value, Var)
    return isinstance(instruction, Del) or (is_copy and instruction.loc is value.loc)


def set_flag(builder, file, line):
    """The flags are found by name, so that other processes can take the code from the cache."""
    module = builder.module
    array = ir.ArrayType(BYTE, len(flags[file]))
    symbol = module.globals.get(file) or ir.GlobalVariable(module, array, file)
    builder.store(BYTE(1), builder.gep(symbol, [INDEX(0), INDEX(line)]))


def install(source=SOURCE):
    files = {str(path): path.read_bytes().count(b"\n") for path in source.rglob("*.py")}
    for file, lines in files.items():
        flags[file] = (ctypes.c_bool * (lines + 1))()
        binding.add_symbol(file, ctypes.addressof(flags[file]))
    lower_instruction, cache_key = Lower.lower_inst, Cache._index_key

    def flag_and_lower(self, instruction):
        file, line = instruction.loc.filename, instruction.loc.line
        flagged = vars(self.builder.block).setdefault("flagged", set())
        if file in files and (file, line) not in flagged and not is_placed_elsewhere(instruction):
            flagged.add((file, line))
            set_flag(self.builder, file, line)
        return lower_instruction(self, instruction)

    Lower.lower_inst = flag_and_lower
    Cache._index_key = lambda *arguments: (*cache_key(*arguments), "flagged", str(source))


def lines_run():
    return {file: {line for line, ran in enumerate(run) if ran} for file, run in flags.items()}


def record():
    coverage.Coverage.current().get_data().add_lines(lines_run())
