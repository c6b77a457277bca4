"""One made-up recording, and a writer for each format."""

import struct
from dataclasses import dataclass, replace

import mne
import numpy as np
from scipy.io import savemat

from orbital_bench.plugins.datasets.files.plugin import Files

CLASSES = {"left": 769, "right": 770}


def read(path, **options):
    """The recordings of subject 1, as the `files` dataset hands them on."""
    paths = [str(one) for one in path] if isinstance(path, list) else str(path)
    return list(Files(**{"path": paths, "classes": CLASSES, **options}).read(1, None))


@dataclass
class Sample:
    signal: np.ndarray  # microvolts
    channels: list
    rate: int
    cues: np.ndarray
    codes: np.ndarray

    def raw(self, first_samp=0):
        info = mne.create_info(self.channels, self.rate, "eeg")
        raw = mne.io.RawArray(self.signal * 1e-6, info, first_samp=first_samp, verbose="error")
        return raw.set_annotations(mne.Annotations(self.cues / self.rate, 0, self.codes.astype(str)))

    def events(self):
        return np.column_stack([self.cues, np.zeros_like(self.cues), self.codes])

    def windows(self):
        """From 0.5 s before each cue to 4 s after it."""
        return np.stack([self.signal[:, cue - self.rate // 2 : cue + 4 * self.rate] for cue in self.cues])


def sample(seed=0, rate=100, codes=(769, 770, 770, 769, 769, 770), channels=("C3", "Cz", "FC4")):
    signal = np.random.default_rng(seed).normal(0, 20, (len(channels), rate * (5 * len(codes) + 4)))
    return Sample(signal, list(channels), rate, rate * (2 + 5 * np.arange(len(codes))) + 3, np.array(codes))


def edf(one, path):
    one.raw().export(path.with_suffix(".edf"), verbose="error")
    return path.with_suffix(".edf")


def bdf(one, path):
    """As BioSemi writes it: events in a status channel, below the amplifier's own bits."""
    from edfio import Bdf, BdfSignal

    status = np.full(one.signal.shape[1], 2.0**20)
    for cue, code in zip(one.cues, one.codes, strict=True):
        status[cue : cue + 3] += code
    signals = [
        BdfSignal(values, one.rate, label=name, physical_dimension="uV")
        for name, values in zip(one.channels, one.signal, strict=True)
    ]
    signals.append(BdfSignal(status, one.rate, label="Status", physical_range=(-(2**23), 2**23 - 1)))
    Bdf(signals).write(path.with_suffix(".bdf"))
    return path.with_suffix(".bdf")


def gdf(one, path):
    """GDF 1.99, the competition's version, in one record of 16-bit samples."""
    count, length = one.signal.shape
    header = bytearray(b"GDF 1.99".ljust(256, b"\0"))
    struct.pack_into("<H", header, 184, count + 1)
    struct.pack_into("<qIIH", header, 236, 1, length, one.rate, count)

    def each(code, value):
        return struct.pack(f"<{count}{code}", *[value] * count)

    header += b"".join(name.encode().ljust(16) for name in one.channels) + bytes(86 * count) + each("H", 4275)
    header += each("d", -327.68) + each("d", 327.67) + each("d", -32768) + each("d", 32767)
    header += bytes(80 * count) + each("i", length) + each("i", 3) + bytes(32 * count)
    values = np.rint(np.nan_to_num(one.signal * 100, nan=-32768)).astype("<i2").tobytes()
    events = b"\1" + len(one.cues).to_bytes(3, "little") + struct.pack("<f", one.rate)
    events += (one.cues + 1).astype("<u4").tobytes() + one.codes.astype("<u2").tobytes()
    path.with_suffix(".gdf").write_bytes(header + values + events)
    return path.with_suffix(".gdf")


def brainvision(one, path):
    from pybv import write_brainvision

    write_brainvision(
        data=one.signal * 1e-6,
        sfreq=one.rate,
        ch_names=one.channels,
        fname_base=path.name,
        folder_out=path.parent,
        events=one.events()[:, [0, 2]],
    )
    return path.with_suffix(".vhdr")


def _eeglab_fields(one):
    places = np.rec.fromarrays([np.array(one.channels, dtype=object)], names="labels")
    return {"nbchan": float(len(one.channels)), "srate": float(one.rate), "chanlocs": places}


def eeglab(one, path):
    one.signal.astype("<f4").T.tofile(path.with_suffix(".fdt"))
    events = np.rec.fromarrays([one.codes.astype(float), one.cues + 1.0], names="type,latency")
    fields = {
        "data": f"{path.name}.fdt",
        "trials": 1.0,
        "pnts": one.signal.shape[1],
        "event": events,
        "xmin": 0,
    }
    savemat(path.with_suffix(".set"), {"EEG": _eeglab_fields(one) | fields})
    return path.with_suffix(".set")


def eeglab_epochs(one, path, events=None):
    """`events` are each epoch's marks with their samples from its time zero."""
    x, events = one.windows(), events or [[(str(code), 0)] for code in one.codes]
    flat = [
        (mark, number * x.shape[2] + one.rate // 2 + 1.0 + delay, number + 1.0)
        for number, own in enumerate(events)
        for mark, delay in own
    ]
    types = [(np.array([mark for mark, _ in own], dtype=object),) for own in events]
    fields = {
        "data": x.transpose(1, 2, 0),
        "trials": len(x),
        "pnts": x.shape[2],
        "xmin": -0.5,
        "xmax": 4 - 1 / one.rate,
        "event": np.array(flat, dtype=[("type", object), ("latency", float), ("epoch", float)]),
        "epoch": np.array(types, dtype=[("eventtype", object)]),
    }
    savemat(path.with_suffix(".set"), {"EEG": _eeglab_fields(one) | fields})
    return path.with_suffix(".set")


def fif(one, path):
    one.raw(first_samp=1234).save(path.with_suffix(".fif"), verbose="error")
    return path.with_suffix(".fif")


def fif_epochs(one, path):
    epochs = mne.Epochs(one.raw(), one.events(), CLASSES, -1, 4.2, baseline=None, verbose="error")
    epochs.save(path.with_suffix(".fif"), verbose="error")
    return path.with_suffix(".fif")


def bids(one, path, **entities):
    from mne_bids import BIDSPath, write_raw_bids

    place = BIDSPath(root=path, datatype="eeg", **{"subject": "01", "task": "imagery", **entities})
    marks = {str(code): int(code) for code in one.codes}
    write_raw_bids(
        one.raw(), place, event_id=marks, format="BrainVision", allow_preload=True, verbose="error"
    )
    return path


def npz(one, path):
    np.savez(path, x=one.signal, y=one.codes, cues=one.cues, rate=one.rate, channels=one.channels)
    return path.with_suffix(".npz")


def npz_epochs(one, path):
    np.savez(path, X=one.windows() * 1e-6, y=one.codes * 1.0, sfreq=one.rate, ch_names=one.channels)
    return path.with_suffix(".npz")


def marker_column(one):
    column = np.zeros(one.signal.shape[1], dtype=int)
    column[one.cues] = one.codes
    return column


def table(path, header, columns, sign=","):
    rows = [sign.join(map(str, row)) for row in zip(*columns, strict=True)]
    path.write_text("".join(f"{line}\n" for line in [*header, *rows]), encoding="utf-8")
    return path


def muse(one, path, kept=slice(None)):
    """As muse-lsl writes it, by a headset that runs a little fast. Only the samples `kept` arrive."""
    stamps = 1.7e9 + np.arange(one.signal.shape[1]) / (one.rate * 1.0001)
    columns = [stamps.round(3), *one.signal.round(3), marker_column(one)]
    header = [",".join(["timestamps", *one.channels, "Marker0"])]
    return table(path.with_suffix(".csv"), header, [column[kept] for column in columns])


def save_mat73(path, variables):
    """MATLAB 7.3: HDF5 behind a text header, with each array transposed and each text as UTF-16."""
    import h5py

    def put(group, name, value):
        if isinstance(value, dict):
            kind, node = "struct", group.create_group(name)
            for field, content in value.items():
                put(node, field, content)
        elif isinstance(value, str):
            kind, node = "char", group.create_dataset(name, data=np.array([[ord(c)] for c in value], "u2"))
        elif np.asarray(value).dtype == object:
            cells = file.require_group("#refs#")
            refs = [put(cells, str(len(cells)), cell).ref for cell in value]
            kind, node = "cell", group.create_dataset(name, data=[refs], dtype=h5py.ref_dtype)
        else:
            kind, node = "double", group.create_dataset(name, data=np.atleast_2d(value).T.astype(float))
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def mat_epochs(one, path, save=savemat, struct=False):
    """In EEGLAB's order of axes, with a column of labels and a cell array of names."""
    names = np.array(one.channels, dtype=object)
    arrays = {
        "X": one.windows().transpose(1, 2, 0),
        "y": one.codes[:, None] * 1.0,
        "Fs": one.rate,
        "channels": names,
    }
    save(path.with_suffix(".mat"), {"data": arrays} if struct else arrays)
    return path.with_suffix(".mat")


def mat73_struct(one, path):
    return mat_epochs(one, path, save_mat73, struct=True)


def save_xdf(path, streams):
    """Each stream is its header's XML, its timestamps, its samples and the offset of its computer's clock."""

    def counted(content):
        return b"\4" + struct.pack("<I", len(content)) + content

    def chunk(tag, content):
        return counted(struct.pack("<H", tag) + content)

    chunks = [b"XDF:", chunk(1, b"<info><version>1.0</version></info>")]
    for number, (xml, stamps, samples, offset) in enumerate(streams, 1):
        stream, as_text = struct.pack("<I", number), "string" in xml
        rows = [
            struct.pack("<Bd", 8, stamp - offset)
            + (counted(row.encode()) if as_text else np.asarray(row, "<f4").tobytes())
            for stamp, row in zip(stamps, samples, strict=True)
        ]
        chunks += [
            chunk(2, stream + xml.encode()),
            chunk(3, stream + struct.pack("<BI", 4, len(rows)) + b"".join(rows)),
        ]
        chunks += [
            chunk(4, stream + struct.pack("<dd", 1000 + time - offset, offset)) for time in range(0, 40, 5)
        ]
    path.write_bytes(b"".join(chunks))
    return path


def xdf_header(name, kind, rate=0, channels=None, unit="microvolts"):
    described = "".join(
        f"<channel><label>{label}</label><unit>{unit}</unit></channel>" for label in channels or ()
    )
    return (
        f"<info><name>{name}</name><type>{kind}</type><channel_count>{len(channels or [0])}</channel_count>"
        f"<nominal_srate>{rate}</nominal_srate><channel_format>{'float32' if channels else 'string'}"
        f"</channel_format><desc><channels>{described}</channels></desc></info>"
    )


def xdf_streams(one, kept=slice(None), unit="microvolts"):
    """The amplifier runs 0.3% fast, its timestamps jitter, and the marks come from another computer."""
    stamps = 1000 + np.arange(one.signal.shape[1]) / (one.rate * 1.003)
    jitter = np.random.default_rng(0).normal(0, 0.3 / one.rate, len(stamps))
    return [
        (
            xdf_header("Amp", "EEG", one.rate, one.channels, unit),
            (stamps + jitter)[kept],
            one.signal.T[kept],
            0.5,
        ),
        (xdf_header("Task", "Markers"), stamps[one.cues], one.codes.astype(str), -700),
    ]


def xdf(one, path, kept=slice(None)):
    return save_xdf(path.with_suffix(".xdf"), xdf_streams(one, kept))


def assert_same(recordings, one, lost=()):
    """One run, whose windows at its cues are the sample's. The trials `lost` cross a gap."""
    (run,) = recordings
    assert (run.rate, list(run.labels)) == (one.rate, [("left", "right")[code - 769] for code in one.codes])
    np.testing.assert_array_equal(run.cues, one.cues)
    windows = replace(one, signal=run.signal * (1e6 if np.nanstd(run.signal) < 1e-3 else 1)).windows()
    assert np.flatnonzero(np.isnan(windows).any(axis=(1, 2))).tolist() == list(lost)
    np.testing.assert_allclose(np.delete(windows, lost, 0), np.delete(one.windows(), lost, 0), atol=0.01)
    return run


def unmarked(one):
    return replace(one, cues=one.cues[:0], codes=one.codes[:0])


def edf_and_events(one, path):
    table(path.with_name(f"{path.name}_events.tsv"), ["onset\tvalue"], [one.cues / one.rate, one.codes], "\t")
    return edf(unmarked(one), path)


CONTINUOUS = [edf, bdf, gdf, brainvision, eeglab, fif, bids, npz]
EPOCHED = [eeglab_epochs, fif_epochs, npz_epochs]


def bnci(path, runs):
    """A BNCI Horizon .mat file from (samples by channels, one-based trial starts, classes from 1)."""
    names = np.array(["left hand", "right hand", "feet", "tongue"], dtype=object)
    cells = np.empty((1, len(runs)), dtype=object)
    for index, (signal, starts, classes) in enumerate(runs):
        cells[0, index] = {
            "X": signal,
            "trial": np.array(starts, dtype=np.int32)[:, None],
            "y": np.array(classes, dtype=np.uint8)[:, None],
            "fs": np.uint8(250),
            "classes": names[: max(classes, default=4) if len(set(classes)) == 2 else 4],
            "artifacts": np.zeros((len(starts), 1), dtype=np.uint8),
            "gender": "female",
            "age": np.uint8(22),
        }
    path.parent.mkdir(parents=True, exist_ok=True)
    savemat(path, {"data": cells})
