data:
  start: null
  freq: null
  zeros: null
  time_column: null
  sensor_column: null
  value_column: speed
  input_columns:
  - flow
  resample: null
  timezone: null
  date_order: null
  decimal: null
  table: null
  header: null
  separator: null
  encoding: null
graph:
  match: id
  kind: auto
  threshold: 0.1
  neighbours: 8
  absent: auto
  column: null
  table: null
  decimal: null
protocol:
  window: 7
  horizon: 3
  train: null
  test: null
  purge: false
model:
  name: tts
  diagonal: none
  strength: null
  attention: sdpa
  residual: true
  constant_variance: false
  width: 4
  heads: 2
  blocks: 1
  feedforward: 6
  hidden: 8
  space: diffusion
  graph_layers: 1
  learned_graph: 2
  embeddings: true
  profile: true
  dropout: 0.2
train:
  epochs: 2
  seed: 0
  batch_size: 8
  steps_per_epoch: null
  optimizer: muon
  learning_rate: 0.004
  muon_rate: 0.02
  schedule: linear
  weight_decay: 0.1
  clip: 1.0
  averaging: 0.1
  patience: 10
  device: auto
  devices: 1
  precision: auto
  compile: auto
