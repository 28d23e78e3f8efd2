"""DICOM files as 8-bit grey frames."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pydicom
from PIL import Image
from pydicom.pixels import apply_color_lut, apply_modality_lut, iter_pixels

Picker = Callable[[int], list[int]]  # number of frames -> the frames to read


def dicom_frames(path: Path, pick: Picker) -> Iterator[np.ndarray]:
    header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    if "Rows" not in header:
        raise ValueError("this DICOM file holds no image")
    wanted = pick(int(header.get("NumberOfFrames") or 1))
    syntax = header.file_meta.get("TransferSyntaxUID")
    if syntax is None or syntax.is_deflated or not header.preamble:  # pydicom cannot seek in these
        whole = pydicom.dcmread(path, force=True)
        whole.file_meta.TransferSyntaxUID = syntax or pydicom.uid.ImplicitVRLittleEndian
        frames = iter_pixels(whole, indices=wanted)
    else:
        frames = iter_pixels(path, indices=wanted)
    if header.PhotometricInterpretation == "PALETTE COLOR":
        palette = _palette(header)
        return (palette[frame] for frame in frames)
    if header.SamplesPerPixel == 3:  # pydicom has already turned YBR into RGB
        return (_luminance(frame >> (header.BitsStored - 8) if header.BitsStored > 8 else frame) for frame in frames)
    if header.BitsStored != 8 or header.PixelRepresentation:
        frames = _windowed(frames, header)
    frames = (frame.astype(np.uint8, copy=False) for frame in frames)
    return (255 - frame for frame in frames) if header.PhotometricInterpretation == "MONOCHROME1" else frames


def _luminance(rgb: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(rgb.astype(np.uint8, copy=False)).convert("L"))


def _palette(header: pydicom.Dataset) -> np.ndarray:
    """The grey level of each palette index."""
    colours = apply_color_lut(np.arange(2**header.BitsStored)[None], header)[..., :3]
    if colours.dtype.itemsize == 2:
        if "RedPaletteColorLookupTableData" in header and not header.original_encoding[1]:
            colours = colours.byteswap()  # pydicom reads a big-endian table as little-endian
        if colours.max() > 255:
            colours = colours >> 8
    return _luminance(colours)[0]


def _windowed(frames: Iterator[np.ndarray], header: pydicom.Dataset) -> Iterator[np.ndarray]:
    """One scale for the whole clip: the file's window, or the bits that the data uses, hot pixels aside."""
    first = list(itertools.islice(frames, 8))
    frames = itertools.chain(first, frames)
    if header.get("WindowWidth") and header.get("WindowCenter") is not None:
        centre, width = (float(np.ravel(header[name].value)[0]) for name in ("WindowCenter", "WindowWidth"))
        low, span = centre - width / 2, max(width - 1, 1)
        frames = (apply_modality_lut(frame, header) for frame in frames)
    else:
        darkest, brightest = np.percentile(np.stack(first), [0.1, 99.9], method="nearest").tolist()
        low = min(darkest, 0)
        span = 2 ** max(int(brightest - low).bit_length(), min(header.BitsStored, 8)) - 1
    return (np.rint((frame.astype(np.float32) - low) * (255 / span)).clip(0, 255) for frame in frames)
