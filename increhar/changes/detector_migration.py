"""Supply a detector for a version whose weights date from registry format 1, without committing a version."""

from contextlib import suppress

from increhar.model.parameters import DetectorParameters
from increhar.progress import NotifyCallback, ProgressTracker
from increhar.store.blob_codecs import decode_detector, encode_detector, read_checksummed_file, write_checksummed_file
from increhar.store.snapshot import Snapshot
from increhar_registry import blobs


def load_or_train_detector(snapshot: Snapshot, progress: ProgressTracker, notify: NotifyCallback) -> DetectorParameters:
    """Return the cached detector of `snapshot`, or train one on its clips with a fixed seed and try to cache it."""
    state = snapshot.state
    cache_key = blobs.compute_sha256(repr((list(state.iter_clip_blob_hashes()), state.recipe)).encode())
    path = snapshot.registry.cache_directory / "detectors" / f"{cache_key}.safetensors"
    with suppress(OSError, ValueError):
        return decode_detector(read_checksummed_file(path))

    import torch

    from increhar.networks.cpu_threads import halve_thread_count
    from increhar.training.detector_training import prepare_detector_training

    notify(f"Version {snapshot.version_number} has no detector yet, so one is trained from its clips.")
    with halve_thread_count():
        detector = prepare_detector_training(snapshot, None, {}, torch.device("cpu"), 0, progress)()
    with suppress(OSError):  # the registry may be read-only
        path.parent.mkdir(parents=True, exist_ok=True)
        write_checksummed_file(path, encode_detector(detector))
    return detector
