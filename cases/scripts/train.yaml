description: A training script, unchanged, with 2 or 4 of its 8 devices for tensor parallelism.
matrix: {tp: [2, 4]}
vars: {dp: 8 / $tp}
script: {file: train.py, args: [--tensor-parallel, $tp]}
parallel: {device_num: 8}
expect:
  strategies:
    up: [[$dp, 1], [1, $tp]]
    down: [[$dp, $tp], [$tp, 1]]
  slices:
    w_up: [32, 64 / $tp]
    w_down: [64 / $tp, 32]
  collectives:
    # `down` leaves partial sums among the tensor-parallel ranks, and `mean` among the others.
    - {op: AllReduce, direction: forward, count: 2}
    # The data-parallel ranks add up each weight's gradient.
    - {op: AllReduce, direction: backward, layer: w_up}
    - {op: AllReduce, direction: backward, layer: w_down}
