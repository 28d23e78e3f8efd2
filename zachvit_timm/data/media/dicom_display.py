"""The stored values of a DICOM frame to what a viewer shows: palette, rescale, window or VOI LUT, and polarity."""

import functools

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi, apply_windowing

from .scale import to_8_bit


class Display:
    def __init__(self, header: Dataset) -> None:
        self.header, self.photometric = header, header.get("PhotometricInterpretation")
        self.bits = header.get("BitsStored") or header.BitsAllocated

    def show(self, stored: np.ndarray, at: int) -> np.ndarray:
        """Frame `at` as uint8 if the file says how it is shown, and otherwise as deep values, higher for brighter."""
        if self.photometric == "PALETTE COLOR" and stored.ndim == 2:
            return self._palette.take(stored, axis=0)
        inverted = self.photometric == "MONOCHROME1" and stored.ndim == 2
        if stored.dtype.kind == "u" and (self.bits <= 8 or stored.itemsize == 1):
            shown = stored.astype(np.uint8, copy=False) if self.bits >= 8 else to_8_bit(stored, (0, 2**self.bits - 1))
            return 255 - shown if inverted else shown
        if stored.ndim == 3:
            return stored
        rescale = self._tags(at, "PixelValueTransformationSequence")
        values = _rescaled(stored, rescale)
        if not np.isfinite(values).all():
            return values  # a window would hide what the caller refuses
        if (windowed := self._windowed(values, self._tags(at, "FrameVOILUTSequence"), stored.dtype)) is not None:
            return 255 - windowed if inverted else windowed
        if inverted:
            return self._mirror(stored.dtype, rescale) - values.astype(np.float64)
        return values.astype(np.uint16) if values.dtype == np.uint8 else values

    def _tags(self, at: int, sequence: str) -> Dataset:
        """Where a frame's rescale or window is: in its own functional group, the shared one, or the header."""
        own = self.header.get("PerFrameFunctionalGroupsSequence") or []
        shared = self.header.get("SharedFunctionalGroupsSequence") or []
        groups = [*own[at : at + 1], *shared[:1]]
        return next((group.get(sequence)[0] for group in groups if group.get(sequence)), self.header)

    def _mirror(self, dtype: np.dtype, rescale: Dataset) -> float:
        """The sum of the lowest and highest values that the file could hold."""
        if dtype.kind == "f":
            return 0
        lowest = -(2 ** (self.bits - 1)) if dtype.kind == "i" else 0
        return float(_rescaled(np.array([lowest, lowest + 2**self.bits - 1]), rescale).sum())

    def _windowed(self, values: np.ndarray, tags: Dataset, stored: np.dtype) -> np.ndarray | None:
        if (table := next(iter(tags.get("VOILUTSequence") or []), None)) and table.get("LUTData"):
            return self._looked_up(values, table)
        centre, width = _first(tags, "WindowCenter"), _first(tags, "WindowWidth")
        if centre is None or width is None or width <= 0:
            return None
        function = str(tags.get("VOILUTFunction") or "").upper()
        if function not in ("SIGMOID", "LINEAR_EXACT"):  # LINEAR takes 1 off the width, which suits whole numbers
            function = "LINEAR_EXACT" if stored.kind == "f" or width <= 1 else "LINEAR"
        window = Dataset()  # pydicom's output spans the depth that it is told
        window.PhotometricInterpretation, window.BitsStored, window.PixelRepresentation = "MONOCHROME2", 8, 0
        window.WindowCenter, window.WindowWidth, window.VOILUTFunction = centre, width, function
        with np.errstate(over="ignore"):  # far down a sigmoid
            return to_8_bit(apply_windowing(values, window), (0, 255))

    def _looked_up(self, values: np.ndarray, table: Dataset) -> np.ndarray:
        """pydicom holds positions in the type of the entries, so 8-bit tables are handed to it as 16-bit ones."""
        entries, first, bits = table.LUTDescriptor
        count, data = entries or 2**16, table.LUTData
        if isinstance(data, bytes):
            words = "<u2" if self.header.original_encoding[1] else ">u2"
            data = np.frombuffer(data, np.uint8 if len(data) < 2 * count else words)
        wide, holder = Dataset(), Dataset()
        wide.add_new("LUTDescriptor", "US", [entries, 0, 16])
        wide.add_new("LUTData", "OW", np.asarray(data, "<u2").tobytes())
        holder.VOILUTSequence = [wide]
        holder.set_original_encoding(False, True)
        positions = (np.rint(values.astype(np.float64)) - first).clip(0, count - 1).astype(np.uint16)
        return to_8_bit(apply_voi(positions, holder), (0, 2**bits - 1))

    @functools.cached_property
    def _palette(self) -> np.ndarray:
        """The 8-bit colour of each index."""
        header = self.header
        colours = apply_color_lut(np.arange(2**self.bits), header)[..., :3]
        if colours.dtype.itemsize == 2:
            if "RedPaletteColorLookupTableData" in header and not header.original_encoding[1]:
                colours = colours.byteswap()  # pydicom reads a big-endian table as little-endian
            if colours.max() > 255:
                colours = colours >> 8
        return colours.astype(np.uint8)


def _rescaled(stored: np.ndarray, tags: Dataset) -> np.ndarray:
    if tags.get("ModalityLUTSequence"):
        return apply_modality_lut(stored.astype(np.int64), tags)
    slope, intercept = _first(tags, "RescaleSlope"), _first(tags, "RescaleIntercept")
    return (
        stored if not slope or intercept is None or (slope, intercept) == (1, 0) else apply_modality_lut(stored, tags)
    )


def _first(tags: Dataset, keyword: str) -> float | None:
    value = tags.get(keyword)
    return None if value in (None, "") else float(np.ravel(value)[0])
