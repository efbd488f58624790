# Diagonal control in the model of arXiv 2602.10956, at its full size, on ten sensors. About five hours on two cores with bf16.
data: datasets/samples/metr-la/ten-sensors.h5
seeds: [0, 1, 2, 3, 4, 5]
config:
  model: diagonal-paper
  train: {epochs: 10, batch_size: 16, learning_rate: 0.001, warm_up: 0.05}
variants:
  plain: {}
  dropout: {diagonal: dropout, model.strength: 0.5}
  penalty: {diagonal: penalty, model.strength: 0.05}
