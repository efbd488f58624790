data:
  start: null
  freq: null
  zeros: real
  screen: true
  time_column: null
  sensor_column: null
  value_column: null
  input_columns: []
  known_columns: []
  keep_columns: []
  drop_columns: []
  repeats: null
  resample: null
  timezone: null
  date_order: null
  time_unit: null
  decimal: null
  table: null
  header: null
  separator: null
  encoding: null
graph:
  match: id
  kind: auto
  threshold: null
  neighbours: 8
  absent: auto
  column: null
  table: null
  decimal: null
protocol:
  window: 7
  horizon: 6
  train: null
  test: null
  purge: false
context:
  history: auto
  holidays: null
  known: null
  unit: null
model:
  name: own_model.py:Encoder
  quantiles: true
  diagonal: none
  strength: null
train:
  epochs: 2
  seed: 0
  batch_size: 8
  steps_per_epoch: null
  optimizer: adamw
  learning_rate: 0.001
  muon_rate: 0.02
  schedule: linear
  warm_up: 0.1
  weight_decay: 0.01
  clip: 5.0
  averaging: 0.0
  patience: 10
  members: 1
  probe: false
  device: auto
  devices: 1
  precision: auto
  compile: auto
