# PatchTST (Nie et al., 2023) on the hourly Traffic data, as in PatchTST_supervised/scripts/PatchTST/traffic.sh
# of github.com/yuqinie98/PatchTST. Their one-cycle schedule also varies Adam's momentum, and rises as a cosine.
protocol:
  window: 336
  horizon: 96
model:
  name: models.PatchTST:Model
  call: basicts-1
  scaling: sensor
  args:
    e_layers: 3
    n_heads: 16
    d_model: 128
    d_ff: 256
    dropout: 0.2
    fc_dropout: 0.2
    head_dropout: 0
    patch_len: 16
    stride: 8
    padding_patch: end
    individual: 0
    revin: 1
    affine: 0
    subtract_last: 0
    decomposition: 0
    kernel_size: 25
train:
  loss: mse
  optimizer: adam
  learning_rate: 0.0001
  weight_decay: 0
  schedule: cosine
  warm_up: 0.2
  clip: null
  batch_size: 24
  epochs: 100
  patience: 10
