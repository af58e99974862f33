"""Fault injection into the n-th file operation of a commit or of a garbage collection."""

import errno
import io
import os
import signal
from contextlib import contextmanager
from itertools import count

import pytest

import increhar_registry
from increhar import Recognizer
from increhar.skeleton.figure import generate
from increhar_registry import Registry, RegistryWriter, StagedBlobs

FILE_OPERATIONS = ("open", "fsync", "replace", "unlink")


def raise_fault(fault):
    if fault == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "interrupted":
        raise KeyboardInterrupt
    code = errno.ENOSPC if fault == "disk full" else errno.EIO
    raise OSError(code, os.strerror(code))


@contextmanager
def inject_fault(fault, operation_index):
    """Raise `fault` at the file operation `operation_index`. Yield the list of the operation names so far."""
    operations = []
    operation_indices = count()
    real_open = io.open

    def record_operation(name):
        operations.append(name)
        if next(operation_indices) == operation_index:
            raise_fault(fault)

    def wrap_operation(name, original):
        return lambda *arguments, **options: record_operation(name) or original(*arguments, **options)

    class SplitWriteFile(io.FileIO):
        def write(self, content):
            super().write(content[: len(content) // 2])
            record_operation("write")
            super().write(content[len(content) // 2 :])

    def open_with_fault(path, mode="r", *arguments, **options):
        return (
            record_operation("create") or SplitWriteFile(path, "w")
            if "w" in mode
            else real_open(path, mode, *arguments, **options)
        )

    def patch_file_operations(original):
        def call_patched(*arguments):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(io, "open", open_with_fault)
                for name in FILE_OPERATIONS:
                    patch.setattr(os, name, wrap_operation(name, getattr(os, name)))
                return original(*arguments)

        return call_patched

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RegistryWriter, "commit_version", patch_file_operations(RegistryWriter.commit_version))
        patch.setattr(increhar_registry, "collect_garbage", patch_file_operations(increhar_registry.collect_garbage))
        yield operations


def add_class_with_fault(registry, fault=None, operation_index=None):
    with inject_fault(fault, operation_index) as operations:
        Recognizer(registry, device="cpu").add_class("yawn", generate("yawn", 3))
    return operations


def replay_commit(registry, source_registry):
    """Commit the latest version of `source_registry` to `registry`, which holds its parent, without training."""
    source = Registry(source_registry)
    version = source.read_version(source.get_latest_version_number())
    staged = StagedBlobs()
    for blob in version.blobs:
        assert staged.add_blob(source.load_blob(blob, version.number)) == blob
    with Registry(registry).open_writer(timeout=0) as writer:
        return writer.commit_version(version.action, version.parent, version.content, version.blobs, staged)


def replay_commit_with_fault(registry, fault=None, operation_index=None, *, source_registry):
    with inject_fault(fault, operation_index) as operations:
        replay_commit(registry, source_registry)
    return operations


def run_gc_with_fault(registry, fault=None, operation_index=None):
    with inject_fault(fault, operation_index) as operations:
        Recognizer(registry).gc(keep=2)
    return operations
