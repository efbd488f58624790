# The diagonal paper's model (arXiv 2602.10956) with no residual around attention.
# It has the paper's size and training, which want a GPU.
model:
  name: diagonal-paper
  residual: false
