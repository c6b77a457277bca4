"""Opens a file with MNE's reader for its format."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mne
from mne.io.brainvision.brainvision import RawBrainVision
from mne.io.edf.edf import RawBDF, RawEDF, RawGDF
from mne.io.eeglab.eeglab import RawEEGLAB

from orbital_bench.plugins.datasets.files.companions import brainvision_files, eeglab_data, suffix_of
from orbital_bench.plugins.datasets.files.marks import undecodable


class _KeepsAnnotations:
    """Mixed into a reader, which would drop an annotation outside the data or move it to the first sample."""

    def set_annotations(
        self: Any, annotations: mne.Annotations | None, *arguments: Any, **options: Any
    ) -> Any:
        usual = super().set_annotations  # type: ignore[misc]
        if not annotations:
            return usual(annotations, *arguments, **options)
        onsets = annotations.onset
        if annotations.orig_time and self.info["meas_date"]:
            onsets = (
                onsets + (annotations.orig_time - self.info["meas_date"]).total_seconds() - self.first_time
            )
        outside = (onsets < 0) | (onsets >= self.duration)
        usual(annotations[~outside], *arguments, **options)
        lost = annotations[outside]
        self.annotations.append(onsets[outside] + self.first_time, lost.duration, lost.description)
        return self


def _read(reader: type, path: Path, **options: Any) -> Any:
    return type(reader.__name__, (_KeepsAnnotations, reader), {})(path, verbose="warning", **options)


@contextmanager
def opened(path: Path, encoding: str = "utf-8") -> Iterator[Any]:
    """MNE's Raw or Epochs, whose samples can be read until the block ends."""
    # Windows cannot delete a copy that MNE's Epochs still hold open.
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:

        def lower_case(file: Path, always: bool = False) -> Path:
            """Some of MNE's readers know an extension only in lower case, so they get a copy."""
            suffix = suffix_of(file)
            if file.name.endswith(suffix) and not always:
                return file
            return shutil.copyfile(file, Path(scratch, f"copy{suffix}"))

        match suffix_of(path):
            case ".edf" | ".bdf" as suffix:
                yield _read_edf(RawEDF if suffix == ".edf" else RawBDF, path, encoding)
            case ".gdf":
                yield _read(RawGDF, path)
            case ".vhdr":
                data, markers = brainvision_files(path)
                overrides = {"data_fname": str(data.absolute())} if data else {}
                if markers:
                    overrides["marker_fname"] = str(_in_utf8(markers, Path(scratch, "copy.vmrk"), encoding))
                yield _read(RawBrainVision, lower_case(path), overrides=overrides)
            case ".set":
                files = [path, *filter(None, [eeglab_data(path)])]
                if not all(file.suffix.islower() for file in files):
                    files = [lower_case(file, always=True) for file in files]
                yield _read_eeglab(files[0])
            case suffix:
                file = lower_case(path) if suffix == ".fif.gz" else path
                if mne.what(file) == "epochs":
                    yield mne.read_epochs(file, preload=False, verbose="warning")
                else:
                    yield _read(mne.io.Raw, file)


def _read_edf(reader: type, path: Path, encoding: str) -> Any:
    try:
        return _read(reader, path, encoding=encoding)
    except Exception as error:  # MNE raises a bare Exception, whose advice is for its own callers
        if not isinstance(error.__cause__, UnicodeDecodeError):
            raise
        raise undecodable(path, encoding) from error


def _in_utf8(markers: Path, copy: Path, encoding: str) -> Path:
    """MNE fails on BrainVision markers in another code page, even where the file declares it."""
    content, declaration = markers.read_bytes(), rb"(?im)^Codepage=ANSI"
    encoding = "cp1252" if re.search(declaration, content) else encoding
    try:
        copy.write_bytes(re.sub(declaration, b"Codepage=UTF-8", content).decode(encoding).encode())
    except UnicodeError as error:
        raise undecodable(markers, encoding) from error
    return copy


def _read_eeglab(path: Path) -> Any:
    try:
        return _read(RawEEGLAB, path)
    except TypeError:
        # EEGLAB keeps epochs under the same suffix, and this is how MNE reports them.
        return mne.read_epochs_eeglab(path, verbose="warning")
