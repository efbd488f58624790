# DCRNN (Li et al., 2018) on METR-LA, as in baselines/DCRNN/METR-LA.py of BasicTS 0.5.8.
# Its authors' own code is for TensorFlow.
model:
  name: baselines.DCRNN.arch:DCRNN
  channels: 2
  teacher_forcing: true
  args:
    num_nodes: $sensors
    seq_len: $window
    horizon: $horizon
    adj_mx: $doubletransition
    input_dim: $channels
    output_dim: 1
    rnn_units: 64
    num_rnn_layers: 2
    max_diffusion_step: 2
    use_curriculum_learning: true
    cl_decay_steps: 2000
train:
  loss: mae
  loss_units: data
  optimizer: adam
  learning_rate: 0.01
  epsilon: 0.001
  weight_decay: 0
  schedule: milestones
  milestones: [20, 30, 40, 50]
  milestone_factor: 0.1
  warm_up: 0
  clip: 5
  batch_size: 64
  epochs: 100
  patience: null
