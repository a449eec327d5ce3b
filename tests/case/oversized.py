"""For each limit, a text that goes beyond it."""

NET = "inputs: {x: [1]}\nlayers: {y: {op: ReLU, args: [x]}}\n"


def lines(template, count):
    return "".join(template.format(i=i, next=i + 1) + "\n" for i in range(count))


def using(definitions):
    return f"vars:\n{definitions}layers: {{y: {{op: A, attrs: {{a: $v0}}}}}}\n"


def matrix(axes, where=""):
    return NET + "matrix:\n" + lines(f"  a{{i}}: {list(range(10))}", axes) + where


def cells(count, layers):
    last = f"  c{count}: {{layers: {{y: {{op: A}}}}}}\n"
    return (
        "layers: {y: {cell: c0}}\ncells:\n" + lines(f"  c{{i}}:\n    layers:{layers}", count) + last
    )


ENTRIES = "cases:\n" + lines("  c{i}:", 30_000)

OVERSIZED = {
    "file size": lambda: NET + "#" * 2**22,
    "nesting": lambda: "a: " + "[" * 100_000 + "]" * 100_000,
    "nesting by aliases": lambda: "a: &a0 []\n" + lines("a{i}: &a{next} [*a{i}]", 100),
    "aliases": lambda: "a: &a0 [1]\n" + lines("a{i}: &a{next} [*a{i}, *a{i}, *a{i}]", 40),
    "vars in lists": lambda: using(lines("  v{i}: [$v{next}, $v{next}]", 40) + "  v40: 1\n"),
    "vars in text": lambda: using(lines("  v{i}: $v{next}$v{next}", 40) + "  v40: a\n"),
    "vars in numbers": lambda: using(lines("  v{i}: $v{next} * $v{next}", 40) + "  v40: 2\n"),
    "chain of vars": lambda: using(lines("  v{i}: $v{next}", 5000) + "  v5000: 1\n"),
    "integer": lambda: NET + "timeout: " + "9" * 10_000,
    "matrix": lambda: matrix(6),
    "matrix before where": lambda: matrix(30, "  where: [$a0 == 99]"),
    "matrix after where": lambda: matrix(6, "  where: [$a0 < 9]"),
    "matrix times cases": lambda: matrix(5) + "cases: {a: , b: }",
    "combinations times cases": lambda: matrix(6, "  where: [$a0 == 99]\n") + "cases: {a: , b: }",
    "combinations times documents": lambda: "---\n".join([matrix(5, "  where: $a0 < 0\n")] * 11),
    "combinations times conditions": lambda: matrix(
        6, "  where:\n" + lines("  - $a0 + $a1 + $a2 + $a3 != -{next}", 500) + "  - $a0 < 0"
    ),
    "cases times vars": lambda: NET + "vars:\n" + lines(" v{i}: 1", 5000) + ENTRIES,
    "cases times layers": lambda: "layers:\n" + lines("  a{i}: {{op: A}}", 2000) + ENTRIES,
    "cases times copies": lambda: "layers: {y: {op: A, repeat: 10000}}\n" + ENTRIES,
    "cases times patterns": lambda: NET + "expect: {error: 'a{90000}'}\n" + ENTRIES,
    "long pattern": lambda: NET + f"expect: {{error: {'a' * 20_000}}}",
    "counts in a pattern": lambda: NET + "expect: {error: '((a{200}){200}){200}'}",
    "counts with spaces": lambda: NET + "expect: {error: '(?x)((a{ 200 }){ 200 }){ 200 }'}",
    "loops in a pattern": lambda: NET + f"expect: {{error: '{'(' * 30}a{')+' * 30}'}}",
    "many patterns": lambda: (
        NET + "expect:\n when:\n" + lines(" - {{if: true, error: '{i}{{9000}}'}}", 100)
    ),
    "version": lambda: NET + f"skip: {{reason: r, mindspore: '>={'9' * 5000}'}}",
    "cases": lambda: NET + "cases:\n" + lines("  c{i}:", 100_001),
    "layers": lambda: "layers:\n" + lines("  a{i}: {{op: A}}", 10_001),
    "many layers": lambda: "layers:\n" + lines("  a{i}: {{op: ReLU, args: [a{next}]}}", 100_000),
    "repeat": lambda: "layers: {y: {op: A, repeat: 1000000000}}",
    "cells that double": lambda: cells(30, " {{a: {{cell: c{next}}}, b: {{cell: c{next}}}}}"),
    "nested cells": lambda: cells(500, " {{a: {{cell: c{next}}}}}"),
    "parameters": lambda: (
        "layers: {y: {cell: c, repeat: 9999}}\ncells:\n c:\n  layers: {y: {op: A}}\n"
        + "  params:\n"
        + lines("   w{i}: [1]", 1000)
    ),
    "long expr": lambda: NET.replace("op: ReLU, args: [x]", "expr: x" + " + x" * 100_000),
    "deep expr": lambda: NET.replace("op: ReLU, args: [x]", "expr: x" + " + x" * 500),
    "input": lambda: NET.replace("[1]", "[1000000, 1000000]"),
    "parameter": lambda: NET + "params: {w: [1000000, 1000000, 1000000]}",
    "dimensions": lambda: NET.replace("[1]", str([1] * 100)),
    "ranks": lambda: NET + "parallel: {device_num: 1000000000, global_rank: all}",
}
