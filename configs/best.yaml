# A slightly lower error, at about eight times the default's cost: five wider models, averaged.
model:
  hidden: 96
train:
  members: 5
  epochs: 8
  probe: false # its cost grows with the square of the members; `stforecast probe RUN` gives it later
