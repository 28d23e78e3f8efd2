"""One compressed DICOM frame to its stored values: a pydicom decoding plugin over imagecodecs.

pydicom's own plugins need a GPL library for 12-bit JPEG. This one is added to private decoders, so pydicom behaves
as before for the rest of the process.
"""

import functools
import io
from typing import Any

import numpy as np
from PIL import Image
from pydicom import encaps, uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import Decoder, DecodeRunner

from ...extras import require
from .frames import TRUNCATED

_SYNTAXES = {*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes}
_LOSSY_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)


def decode_frame(stream: bytes, syntax: uid.UID, options: dict[str, Any]) -> np.ndarray:
    """pydicom corrects signs and unused bits, and turns YBR into RGB. `options` describe the pixels to it."""
    if syntax != uid.RLELossless and syntax not in _SYNTAXES:
        raise ValueError(f"its pixels are compressed, and {syntax.name} is not a supported compression")
    if syntax != uid.RLELossless and b"\xff\xd9" not in stream:  # libjpeg would fill in the rest with grey
        raise ValueError(TRUNCATED)
    decoder, plugin = (_decoder(syntax), "imagecodecs") if syntax in _SYNTAXES else (get_decoder(syntax), "pydicom")
    options = options | {"number_of_frames": 1}
    try:
        return next(decoder.iter_array(encaps.encapsulate([stream]), decoding_plugin=plugin, **options))[0]
    except RuntimeError as error:  # its first line only says that every plugin failed
        cause = str(error).rpartition(f"{plugin}: ")[2]
        raise ValueError(f"its {syntax.name} data is damaged: {cause}") from error


@functools.cache
def _decoder(syntax: uid.UID) -> Decoder:
    require("imagecodecs", "reading compressed DICOM")  # here, since pydicom swallows what a plugin raises
    decoder = Decoder(syntax)
    decoder.add_plugin("imagecodecs", (__name__, "_decode"))
    return decoder


def is_available(syntax: str) -> bool:
    """pydicom asks this of a plugin's module."""
    return syntax in _SYNTAXES


def _decode(stream: bytes, runner: DecodeRunner) -> bytearray:
    """Where the codestream and the header disagree about depth or colour, the codestream is right."""
    import imagecodecs

    syntax = runner.transfer_syntax
    if syntax in uid.JPEG2000TransferSyntaxes:
        pixels = imagecodecs.jpeg2k_decode(stream)
        if _has_colour_transform(stream) or runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")  # the decoder has undone it
    elif syntax in uid.JPEGLSTransferSyntaxes:
        pixels = imagecodecs.jpegls_decode(stream)
    elif runner.samples_per_pixel == 1:
        pixels = imagecodecs.jpeg8_decode(stream)
    else:  # the same space in and out gives the components as they are stored
        pixels = imagecodecs.jpeg8_decode(stream, colorspace="RGB", outcolorspace="RGB")
        if syntax in _LOSSY_JPEG and pixels.itemsize == 1 and (space := _jpeg_colour_space(stream)):
            runner.set_option("photometric_interpretation", space)
    shape = (runner.rows, runner.columns, runner.samples_per_pixel)
    if np.atleast_3d(pixels).shape != shape:
        raise ValueError(f"a frame has the shape {pixels.shape}, where the header says {shape}")
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * pixels.itemsize)
    runner.set_option("bits_stored", min(runner.bits_stored, 8 * pixels.itemsize))
    return bytearray(pixels.tobytes())  # pydicom corrects signs in place


def _jpeg_colour_space(stream: bytes) -> str | None:
    """What an Adobe marker or subsampling shows. pydicom has already looked at JFIF markers and component names."""
    header: Any = Image.open(io.BytesIO(stream), formats=["JPEG"])
    if "adobe_transform" in header.info:
        return "YBR_FULL" if header.info["adobe_transform"] else "RGB"
    return "YBR_FULL" if len({layer[1:3] for layer in header.layer}) > 1 else None


def _has_colour_transform(stream: bytes) -> bool:
    """The flag in the COD segment of a JPEG 2000 codestream."""
    at = stream.find(b"\xff\x4f\xff\x51") + 2
    while stream[at : at + 1] == b"\xff" and stream[at + 1 : at + 2] != b"\x52":
        at += 2 + int.from_bytes(stream[at + 2 : at + 4])
    return stream[at : at + 2] == b"\xff\x52" and stream[at + 8 : at + 9] == b"\x01"
