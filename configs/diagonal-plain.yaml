# The diagonal paper's model (arXiv 2602.10956) with no diagonal control.
# It has the paper's size and training, which want a GPU.
model:
  name: diagonal-paper
