# The diagonal paper's five variants (arXiv 2602.10956), in a small model of ours, trained briefly.
data: ../shared/data/metr-la/ten-sensors.h5
graph: ../shared/data/metr-la/adj_mx.pkl
seeds: [0, 1, 2, 3, 4]
grid_seeds: [0]
config:
  model: {width: 32, heads: 8, feedforward: 64, space: gcn, learned_graph: 0, profile: false}
  train: {optimizer: adamw, schedule: cosine, epochs: 2, batch_size: 64, compile: false}
variants:
  plain: {}
  no-residual: {model.residual: false}
  mask: {diagonal: mask}
  dropout: {diagonal: dropout, grid: {model.strength: [0.1, 0.5, 0.9]}}
  penalty: {diagonal: penalty, grid: {model.strength: [0.05, 0.5, 2]}}
