"""Teach a model from videos. Needs `pip install ".[video]"`.

    python examples/from_videos.py videos/ new-video.mp4

`videos/` has one directory per activity, with one or more short videos in each.
"""

import sys

from increhar import Recognizer, inspect

video_directory, *test_videos = sys.argv[1:]

# For signs and other finger movements, add layout="mediapipe-hands".
model = Recognizer.create(".increhar", video_directory)
print(f"Version {model.version} knows {', '.join(model.classes)}.")

for prediction in model.predict(test_videos):
    print(f"{prediction.clip}: {prediction.label} ({prediction.confidence:.0%})")
if test_videos:
    inspect(test_videos[0], "what-it-saw.gif")
