"""How the bundled encoders are made: motion generators, simulated trackers and the contrastive objective."""
