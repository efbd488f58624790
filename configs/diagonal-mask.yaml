# The diagonal paper's variant (arXiv 2602.10956) with the diagonal masked.
# Its 8 heads, GCN, AdamW and cosine decay, at a size for a CPU. Its own is width 72, 12 blocks, rate 2e-4.
model:
  diagonal: mask
  width: 32
  heads: 8
  feedforward: 64
  space: gcn
  learned_graph: 0
  profile: false
train:
  optimizer: adamw
  schedule: cosine
