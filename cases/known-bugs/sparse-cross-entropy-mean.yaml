description: >-
  With the batch split, each rank reports the mean loss of its own samples as the loss of the batch.
  The four losses are about 0, 0, 0 and 8: one device gives 2, ranks 0 to 2 give 0, and rank 3 gives 8.
tags: [wrong-numbers]
parallel: {parallel_mode: semi_auto_parallel, device_num: 4}
inputs:
  logits: {shape: [4, 2], init: [[8, 0], [8, 0], [8, 0], [0, 8]]}
  labels: {shape: [4], dtype: int32, init: 0}
layers:
  y: {op: SparseSoftmaxCrossEntropyWithLogits, args: [logits, labels], strategy: [[4, 1], [4]]}
expect: {numerics: true}
cases:
  bug:
    xfail: No AllReduce joins the ranks' means.
  unsplit:
    layers: {y: {strategy: [[1, 1], [1]]}}
