# The model of arXiv 2602.10956 with and without its residual, at its full size, on ten sensors. Two to four hours on two cores.
# The learning rate is the paper's: at 0.001 the model without a residual collapses.
data: datasets/samples/metr-la/ten-sensors.h5
seeds: [0, 1, 2]
config:
  model: diagonal-paper
  train: {epochs: 10, batch_size: 16, learning_rate: 0.0002, warm_up: 0.05}
variants:
  plain: {}
  no-residual: {model.residual: false}
