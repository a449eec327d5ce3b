description: >-
  Gradients of several nets in PyNative mode, after all have run forward. Based on the four multi-grad
  tests in MindSpore 1.x. Every expected number follows from the formula in the comment next to it.
tags: [reference]
mode: pynative
inputs:
  x: {shape: [32], init: 1}
  y: {shape: [32], init: 2}
cells:
  product:  # x² y²
    shared: true
    inputs: [x, y]
    layers:
      a: {expr: x * x}
      b: {expr: y * y}
      out: {expr: a * b}
cases:
  multi-grad:
    cells:
      sums:  # 6 x y
        inputs: [x, y]
        layers:
          a: {expr: x + x + x}
          b: {expr: y + y}
          out: {expr: a * b}
    calls:
      - {cell: product, args: [x, y], expect: [4]}
      - {cell: sums, args: [x, y], expect: [12]}
      - {cell: product, args: [x, y], grad: inputs, sens: 1, expect: [8, 4]}  # 2 x y², 2 x² y
      - {cell: sums, args: [x, y], grad: inputs, sens: 1, expect: [12, 6]}  # 6 y, 6 x
  multi-same-grad:
    inputs:
      y: {shape: [32], init: 1}
    cells:
      sums:  # 3 x + 2 y
        inputs: [x, y]
        layers:
          a: {expr: x * 3}
          b: {expr: y * 2}
          out: {expr: a + b}
    calls:
      - {cell: product, args: [x, y], expect: [1]}
      - {cell: sums, args: [x, y], expect: [5]}
      - {cell: product, args: [x, y], grad: inputs, sens: 1, expect: [2, 2]}  # 2 x y², 2 x² y
      - {cell: product, args: [x, y], grad: first, sens: 1, expect: [2]}
  inner-grad:
    cells:
      outer:  # (2 x)² (2 y)² = 16 x² y²
        inputs: [x, y]
        layers:
          a: {expr: x + x}
          b: {expr: y + y}
          out: {cell: product, args: [a, b]}
    calls:
      - {cell: product, args: [x, y], expect: [4]}
      - {cell: outer, args: [x, y], expect: [64]}
      - {cell: outer, args: [x, y], grad: inputs, sens: 1, expect: [128, 64]}  # 32 x y², 32 x² y
      - {cell: product, args: [x, y], grad: inputs, sens: 1, expect: [8, 4]}
  inner-first-run-grad:
    cells:
      product:  # z1 x y² = 2 x y²
        params:
          z1: {shape: [32], init: 2}
        layers:
          a: {expr: x * z1}
      outer:  # 2 (2 x) (2 y)² = 16 x y²
        inputs: [x, y]
        params:
          z2: {shape: [32], init: 1}
          z3: {shape: [32], init: 1, name: z2}  # the original gives both parameters the same name
        layers:
          a: {expr: x + x * z3}
          b: {expr: y + y * z2}
          out: {cell: product, args: [a, b]}
    calls:
      - {cell: product, args: [x, y], expect: [8]}
      - {cell: outer, args: [x, y], expect: [64]}
      - {cell: outer, args: [x, y], grad: inputs, sens: 1, expect: [64, 64]}  # 16 y², 32 x y
      - {cell: product, args: [x, y], grad: first, sens: 1, expect: [8]}  # 2 y²
