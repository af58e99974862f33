# The same method, at a size that two cores can train on a few hundred clips.
base: paper
frames: 24
gru_layers: 1
gru_units: 64
gru_learning_rate: 0.003
channels: [12, 12, 12, 24, 24, 24, 48, 48, 48]
dropout: 0
batch: 16
