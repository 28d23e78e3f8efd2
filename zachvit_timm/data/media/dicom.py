"""Where the frames of a DICOM file lie. They are counted in the pixel data, since headers are often wrong."""

import io
import itertools
import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
import pydicom
from pydicom import encaps, uid
from pydicom.pixels import as_pixel_options, get_decoder

from .dicom_codecs import decode_frame
from .dicom_display import Display
from .frames import TRUNCATED, Frames, Still, check_size, checked_still
from .video import VideoFrames

_KEYWORDS = {0x7FE00010: "PixelData", 0x7FE00008: "FloatPixelData", 0x7FE00009: "DoubleFloatPixelData"}
_UNDEFINED = 0xFFFFFFFF  # the length of compressed pixel data
_DELIMITER = b"\xfe\xff\xdd\xe0"  # and its end
_FRAME_STARTS = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  ")  # JPEG and JPEG-LS; JPEG 2000; JP2


def open_dicom(file: BinaryIO) -> Frames:
    header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    if not header.get("Rows") or not header.get("Columns"):
        raise ValueError("this DICOM file holds no image")
    check_size(header.Columns, header.Rows)
    if not header.file_meta.get("TransferSyntaxUID"):
        little_endian = header.original_encoding[1]
        header.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian
    syntax = header.file_meta.TransferSyntaxUID
    if not syntax.is_transfer_syntax:
        raise ValueError(f"its transfer syntax {syntax} is not supported")
    inflated: Any = header.buffer
    file = inflated if syntax.is_deflated else file
    element, length = _pixel_element(file, syntax.is_little_endian)
    if length != _UNDEFINED and not syntax.is_encapsulated:
        return _PlainFrames(file, header, element, length)
    if syntax not in uid.MPEGTransferSyntaxes:
        return _CompressedFrames(file, header, element)
    fragments, _ = _fragments(file)
    return VideoFrames(io.BytesIO(_joined(file, fragments)), patient=_patient(header))


class _DicomFrames(Frames):
    def __init__(self, file: BinaryIO, header: pydicom.Dataset, element: dict[str, str]) -> None:
        self.file, self.header, self.syntax = file, header, header.file_meta.TransferSyntaxUID
        self.declared = _declared_frames(header)
        header.NumberOfFrames = self.declared
        self.options = as_pixel_options(header, **element)
        self.options.pop("extended_offsets", None)
        colour = self.options.get("samples_per_pixel") == 3
        if colour != str(header.get("PhotometricInterpretation")).startswith(("RGB", "YBR")):
            self.options["photometric_interpretation"] = "RGB" if colour else "MONOCHROME2"
        if colour and self.options.get("planar_configuration") is None:
            self.options["planar_configuration"] = 0

    @abstractmethod
    def _decode(self, at: int) -> np.ndarray:
        """The stored values of a frame; colour as RGB."""

    def read(self, positions: Sequence[int]) -> Iterator[Still]:
        display, patient = Display(self.header), _patient(self.header)
        for at in positions:
            yield checked_still(display.show(self._decode(at), at), patient)


class _PlainFrames(_DicomFrames):
    def __init__(self, file: BinaryIO, header: pydicom.Dataset, element: dict[str, str], length: int) -> None:
        super().__init__(file, header, element)
        self.start, options = file.tell(), self.options
        file.seek(0, io.SEEK_END)
        if self.start + length > file.tell() + 1:  # some writers leave out the byte that pads it
            raise ValueError(TRUNCATED)
        plane = header.Rows * header.Columns * header.BitsAllocated

        def fills(bits: int) -> bool:
            return length - math.ceil(bits / 8) in (0, 1)

        samples = header.SamplesPerPixel
        if options.get("photometric_interpretation") in ("YBR_FULL", "YBR_FULL_422"):  # often mistaken for each other
            tagged = 2 if options["photometric_interpretation"] == "YBR_FULL_422" else 3
            samples = next((each for each in (2, 3) if fills(self.declared * plane * each)), tagged)
            options["photometric_interpretation"] = "YBR_FULL_422" if samples == 2 else "YBR_FULL"
        if not fills(self.declared * plane * samples):
            options["number_of_frames"] = held = 8 * length // (plane * samples)
            if not held or (held < self.declared and not fills(held * plane * samples)):
                raise ValueError(TRUNCATED)

    def count(self) -> int:
        return self.options["number_of_frames"]

    def _decode(self, at: int) -> np.ndarray:
        self.file.seek(self.start)
        return get_decoder(self.syntax).as_array(self.file, index=at, **self.options)[0]


class _CompressedFrames(_DicomFrames):
    def __init__(self, file: BinaryIO, header: pydicom.Dataset, element: dict[str, str]) -> None:
        super().__init__(file, header, element)
        self.fragments, closed = _fragments(file)
        firsts = [  # the fragment that each frame begins with
            at
            for at, (start, _) in enumerate(self.fragments)
            if at == 0 or self.syntax == uid.RLELossless or _joined(file, [(start, 8)]).startswith(_FRAME_STARTS)
        ]
        if not closed and len(firsts) < self.declared:
            raise ValueError(TRUNCATED)
        self.spans = list(itertools.pairwise([*firsts, len(self.fragments)]))

    def count(self) -> int:
        return len(self.spans)

    def _decode(self, at: int) -> np.ndarray:
        return decode_frame(_joined(self.file, self.fragments[slice(*self.spans[at])]), self.syntax, self.options)


def _pixel_element(file: BinaryIO, little_endian: bool) -> tuple[dict[str, str], int]:
    """pydicom's options for the element at which the header stopped, and its length. Moves on to its value."""

    def number(data: bytes) -> int:
        return int.from_bytes(data, "little" if little_endian else "big")

    head = file.read(8)
    keyword = _KEYWORDS.get(number(head[:2]) << 16 | number(head[2:4]))
    if not keyword or len(head) < 8:
        raise ValueError("it is truncated, or holds no pixel data")
    if head[4:] in (b"OB\0\0", b"OW\0\0", b"OF\0\0", b"OD\0\0", b"UN\0\0"):  # as lengths, these would be odd
        return {"pixel_keyword": keyword, "pixel_vr": head[4:6].decode()}, number(file.read(4))
    return {"pixel_keyword": keyword}, number(head[4:])


def _fragments(file: BinaryIO) -> tuple[list[tuple[int, int]], bool]:
    """The start and length of each piece of compressed pixel data, and whether the delimiter follows the last."""
    encaps.parse_basic_offsets(file)
    fragments = [
        (item + 8, int.from_bytes(_joined(file, [(item + 4, 4)]), "little")) for item in encaps.parse_fragments(file)[1]
    ]
    if not fragments or sum(fragments[-1]) > file.seek(0, io.SEEK_END):
        raise ValueError(TRUNCATED)
    return fragments, _joined(file, [(sum(fragments[-1]), 4)]) == _DELIMITER


def _joined(file: BinaryIO, pieces: Sequence[tuple[int, int]]) -> bytes:
    parts = []
    for start, length in pieces:
        file.seek(start)
        parts.append(file.read(length))
    return b"".join(parts)


def _declared_frames(header: pydicom.Dataset) -> int:
    try:
        return max(1, int(header.get("NumberOfFrames") or 1))
    except (TypeError, ValueError):
        return 1


def _patient(header: pydicom.Dataset) -> str:
    return str(header.get("PatientID") or "").strip()
