# diagonal.yaml again, on the full graph, with the strengths that validation chose there.
data: ../shared/data/metr-la/week.csv
graph: ../shared/data/metr-la/adj_mx.pkl
seeds: [0, 1, 2]
config:
  model: {width: 32, heads: 8, feedforward: 64, space: gcn, learned_graph: 0, profile: false}
  train: {optimizer: adamw, schedule: cosine, epochs: 1, batch_size: 3, compile: false}
variants:
  plain: {}
  no-residual: {model.residual: false}
  mask: {diagonal: mask}
  dropout: {diagonal: dropout, model.strength: 0.9}
  penalty: {diagonal: penalty, model.strength: 0.5}
