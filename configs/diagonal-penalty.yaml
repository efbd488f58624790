# The diagonal paper's model (arXiv 2602.10956) with its released penalty on the diagonal.
# It has the paper's size and training, which want a GPU.
model:
  name: diagonal-paper
  diagonal: penalty
  strength: 0.05
