"""How large a case file may be. docs/limits.md lists these."""

FILE_BYTES = 4 * 2**20
NESTING = 64
VALUES = 2_000_000
"""The values in one file after aliases are expanded, and in one case after vars are."""
TEXT_LENGTH = 100_000
"""The length of a text after vars are put into it."""
CASES = 100_000
COMBINATIONS = 1_000_000
"""The combinations of all matrices in a file, before `where` is applied."""
FILE_STEPS = 50_000_000
CASE_STEPS = 5_000_000
"""The work of expanding a file and one of its cases, as work.py counts it."""
INCLUDED_BYTES = 16 * 2**20
LAYERS = 10_000
TENSORS = 100_000
"""Parameters and constants."""
CELL_NESTING = 32
INCLUDE_NESTING = 32
VAR_CHAIN = 100
EXPR_LENGTH = 4_000
EXPR_NESTING = 100
PATTERN_LENGTH = 10_000
PATTERN_PARTS = 100_000
"""The size of all `error` patterns of a case, with their repeats written out."""
VERSION_LENGTH = 200
RANKS = 4_096
DIMENSIONS = 32
INPUT_BYTES = 8 * 2**30
PARAMETER_BYTES = 2**40
INTEGER = 2**64 - 1
PROBLEMS = 200
"""The most problems that are reported for one case."""
