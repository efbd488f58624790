model:
  ahead: 4
  feedforward: 4
  graph_layers: 1
  hidden: 8
  learned_graph: 2
  width: 4
protocol:
  horizon: 3
  window: 5
train:
  batch_size: 8
  epochs: 2
  precision: float32
  probe: false
  steps_per_epoch: 6
