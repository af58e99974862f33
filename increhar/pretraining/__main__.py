"""Make the weights of a bundled encoder. The same command resumes an interrupted run."""

import argparse
from pathlib import Path

from rich.progress import track

from increhar.pretraining.run import EncoderTraining, train_bundled_encoder
from increhar.skeleton.encoder_joints import ENCODER_JOINTS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m increhar.pretraining", description=__doc__)
    parser.add_argument("output_path", type=Path, help="the .safetensors file to write")
    parser.add_argument("--encoder", choices=ENCODER_JOINTS, default=EncoderTraining.encoder)
    parser.add_argument("--motion-capture", type=Path, help="an .npz file of unlabelled body motion")
    parser.add_argument("--steps", type=int, default=EncoderTraining.steps)
    parser.add_argument("--batch", type=int, default=EncoderTraining.batch, help="pairs, a multiple of 16")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    settings = EncoderTraining(options.encoder, options.steps, options.batch)
    train_bundled_encoder(options.output_path, settings, options.motion_capture, options.device, track)


if __name__ == "__main__":
    main()
