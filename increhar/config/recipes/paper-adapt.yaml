# The adaptation paper's second stage: the encoder stays frozen, and a new head learns from the new place's clips.
classifier: linear
new_place_share: 1
expert_steps: 1000
expert_learning_rate: 0.01
weight_decay: 0
label_smoothing: 0
held_out_share: 0
