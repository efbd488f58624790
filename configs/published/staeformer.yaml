# STAEformer (Liu et al., 2023) on METR-LA, as in model/STAEformer.yaml of github.com/XDZhelheim/STAEformer.
model:
  name: model.STAEformer:STAEformer
  args:
    input_dim: 3
    output_dim: 1
    input_embedding_dim: 24
    tod_embedding_dim: 24
    dow_embedding_dim: 24
    spatial_embedding_dim: 0
    adaptive_embedding_dim: 80
    feed_forward_dim: 256
    num_heads: 4
    num_layers: 3
    dropout: 0.1
train:
  loss: mae  # on PEMS03 to PEMS08 they take huber
  loss_units: data
  optimizer: adam
  learning_rate: 0.001
  weight_decay: 0.0003
  schedule: milestones
  milestones: [20, 30]
  milestone_factor: 0.1
  warm_up: 0
  clip: null
  batch_size: 16
  epochs: 200
  patience: 30
