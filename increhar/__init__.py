"""Recognise human activities from skeleton clips, and learn a new one in seconds.

Importing this package does not import torch. The first prediction or training does.
"""

from increhar.backends.tracks import Repeat
from increhar.changes.draft import Change
from increhar.config.recipe import Recipe
from increhar.counting.counter import CountedRepeat
from increhar.counting.recordings import RepeatCount, count_repeats
from increhar.cross_validation import CrossValidation, cross_validate
from increhar.datasets.preparation import prepare
from increhar.discovery.discover import DiscoveredSpan, discover
from increhar.discovery.search import Match, search
from increhar.embedding import embed_clips
from increhar.errors import BadClipsError, Command, IncreharError, Parameter
from increhar.evaluation.accuracy import Evaluation
from increhar.evaluation.audit import SuspectClip
from increhar.evaluation.comparison import Comparison
from increhar.exported_model import ExportedModel, load
from increhar.model.prediction import Prediction
from increhar.readers.clip_loader import read_clips
from increhar.readers.formats.numpy_files import write_npz
from increhar.readers.inspection import inspect
from increhar.readers.labelled_data import read_data_set
from increhar.recognizer import Recognizer
from increhar.skeleton.clip import Clip
from increhar.skeleton.layout import Layout
from increhar.skeleton.layout_catalog import get_layout
from increhar.streaming.events import Event
from increhar.streaming.live_sources import pose_estimator
from increhar.streaming.stream import Stream
from increhar.streaming.take_recorder import record
from increhar.streaming.updates import CurrentActivity, LiveRepeat
from increhar.training.pretraining import pretrain
from increhar_registry import BusyError, DamagedError, RegistryError

__all__ = [
    "BadClipsError",
    "BusyError",
    "Change",
    "Clip",
    "Command",
    "Comparison",
    "CountedRepeat",
    "CrossValidation",
    "CurrentActivity",
    "DamagedError",
    "DiscoveredSpan",
    "Evaluation",
    "Event",
    "ExportedModel",
    "IncreharError",
    "Layout",
    "LiveRepeat",
    "Match",
    "Parameter",
    "Prediction",
    "Recipe",
    "Recognizer",
    "RegistryError",
    "Repeat",
    "RepeatCount",
    "Stream",
    "SuspectClip",
    "count_repeats",
    "cross_validate",
    "discover",
    "embed_clips",
    "get_layout",
    "inspect",
    "load",
    "pose_estimator",
    "prepare",
    "pretrain",
    "read_clips",
    "read_data_set",
    "record",
    "search",
    "write_npz",
]
