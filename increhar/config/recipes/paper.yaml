# The clustered-experts paper's best configuration, with nothing of increhar's own.
normalise: first-frame
timing: pad
frames: 50
arc_length: 0
hands: as-body

encoder: gru
gru_layers: 3
gru_units: 1024
decoder: fixed-states
gru_learning_rate: 1e-4
encoder_steps: 1
encoder_epochs: 80

cluster_model: mixture
clusters: 9
variance_floor: 1e-6
classifier: majority
routing: cluster

network: published
channels: [64, 64, 64, 128, 128, 128, 256, 256, 256]
strides: [1, 1, 2, 1, 1, 2, 1, 1, 2]
first_kernel: 9
kernel: 9
widen_from: 0
dropout: 0.5

optimiser: adam
schedule: constant
expert_learning_rate: 0.005
batch: 128
weight_decay: 1e-4
expert_steps: 1
expert_epochs: 80
expert_start: scratch
balance: clips
label_smoothing: 0
sketch: 0
other_share: 0
clips_per_class: 1000000
held_out_share: 0

flip_chance: 0.5
shear_chance: 0.5
shear: 0.5
crop: 0
warp: 0
amplitude: 0
turn: 0
tilt: 0
stretch: 0
shift: 0
bone_length: 0
joint_offset: 0
joint_jitter: 0
flat_distortion: 0
