# D2STGNN (Shao et al., 2022) on METR-LA, as in baselines/D2STGNN/METR-LA.py of its authors' BasicTS 0.5.8.
# The model needs a window as long as the horizon, and at most 288 steps a day.
model:
  name: baselines.D2STGNN.arch:D2STGNN
  args:
    num_nodes: $sensors
    seq_length: $horizon
    adjs: $doubletransition
    time_in_day_size: $steps_per_day
    day_in_week_size: 7
    num_feat: 1
    num_hidden: 32
    node_hidden: 10
    time_emb_dim: 10
    num_layers: 5
    num_modalities: 2
    k_t: 3
    k_s: 2
    gap: 3
    dropout: 0.1
train:
  loss: mae
  loss_units: data
  curriculum: 6
  optimizer: adam
  learning_rate: 0.002
  weight_decay: 0.00001
  schedule: milestones
  milestones: [1, 30, 38, 46, 54, 62, 70, 80]
  milestone_factor: 0.5
  warm_up: 0
  clip: 5
  batch_size: 16
  epochs: 100
  patience: null
