# The diagonal paper's model (arXiv 2602.10956) with dropout on the diagonal, at a rate that it does not give.
# It has the paper's size and training, which want a GPU.
model:
  name: diagonal-paper
  diagonal: dropout
  strength: 0.5
