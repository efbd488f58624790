# The diagonal paper's table (arXiv 2602.10956), at its size, on all of METR-LA. It needs a GPU, and nobody has run it yet.
data: metr-la
seeds: [0, 1, 2]
config: {model: diagonal-paper}
variants:
  plain: {}
  no-residual: {model.residual: false}
  mask: {diagonal: mask}
  dropout: {diagonal: dropout, model.strength: 0.5}
  penalty: {diagonal: penalty, model.strength: 0.05}
