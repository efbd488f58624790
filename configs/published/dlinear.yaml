# DLinear (Zeng et al., 2023) on the hourly Traffic data, as in scripts/EXP-LongForecasting/Linear/traffic.sh
# of github.com/cure-lab/LTSF-Linear.
protocol:
  window: 336
  horizon: 96
model:
  name: models.DLinear:Model
  call: basicts-1
  scaling: sensor
  args:
    individual: false
train:
  loss: mse
  optimizer: adam
  learning_rate: 0.05
  weight_decay: 0
  schedule: milestones
  milestones: [2, 3, 4, 5, 6, 7, 8, 9]
  milestone_factor: 0.5
  warm_up: 0
  clip: null
  batch_size: 16
  epochs: 10
  patience: 3
