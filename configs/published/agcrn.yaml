# AGCRN (Bai et al., 2020) on PEMS04, as in model/PEMSD4_AGCRN.conf of github.com/LeiBAI/AGCRN.
model:
  name: model.AGCRN:AGCRN
  channels: 1
  init: xavier
  args:
    embed_dim: 10
    rnn_units: 64
    num_layers: 2
    cheb_k: 2
    default_graph: true
train:
  loss: mae
  loss_units: data
  optimizer: adam
  learning_rate: 0.003
  weight_decay: 0
  schedule: milestones  # with none, so the rate stays
  warm_up: 0
  clip: null
  batch_size: 64
  epochs: 100
  patience: 15
