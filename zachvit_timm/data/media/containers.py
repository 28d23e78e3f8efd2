"""Whether a video file is whole. FFmpeg reads most truncated files as shorter clips, without a word."""

import io
from collections.abc import Callable
from typing import BinaryIO

_Read = Callable[[int, int], bytes]  # offset, length -> the bytes, or fewer at the end of the file

_MXF_KEY = b"\x06\x0e\x2b\x34"
_STARTS = {
    b"GIF8": "gif",
    b"\x1a\x45\xdf\xa3": "matroska",
    b"\x30\x26\xb2\x75": "asf",
    b"\0\0\x01\xba": "mpeg",
    b"FLV\x01": "flv",
    b"OggS": "ogg",
    _MXF_KEY: "mxf",
}


def container_of(start: bytes) -> str | None:
    """The kind of container that begins with these bytes."""
    if start[:4] == b"RIFF" and start[8:12] == b"AVI ":
        return "avi"
    if start[4:8] in (b"ftyp", b"moov", b"mdat", b"wide"):
        return None if start[8:12] in (b"avif", b"heic", b"mif1") else "mp4"  # those are stills
    return _STARTS.get(start[:4])


def is_truncated(file: BinaryIO, format: str) -> bool:
    """Whether the sizes that a file states run past its end. `format` is FFmpeg's name for it."""
    size = file.seek(0, io.SEEK_END)

    def read(offset: int, length: int) -> bytes:
        file.seek(min(offset, size))
        return file.read(length)

    if format == "mpegts":  # packets of one length, with or without a time code or error correction
        return not any(read(max(0, size - length), 1) == b"G" for length in (188, 189, 204))
    end = _ENDS.get(container_of(read(0, 12)))
    return end is not None and end(read, size) > size


def _gif_end(read: _Read, size: int) -> int:
    def palette(flags: bytes) -> int:
        return 6 << (flags[0] & 7) if flags and flags[0] & 128 else 0

    at = 13 + palette(read(10, 1))
    while (kind := read(at, 1)) in (b"!", b","):
        at += 2 if kind == b"!" else 11 + palette(read(at + 9, 1))
        while length := int.from_bytes(read(at, 1)):
            at += 1 + length
        at += 1
    return at + 1  # the trailer


def _matroska_end(read: _Read, size: int) -> int:
    """Live recordings leave the sizes of the segment and its clusters open, so those are entered."""
    at = 0
    while (head := read(at, 12)) and head[0] >= 16:
        name = 9 - head[0].bit_length()
        width = 9 - int.from_bytes(head[name : name + 1]).bit_length()
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(head[name : name + width]) & unknown
        at += name + width
        if length != unknown:
            at += length
            if head.startswith(b"\x18\x53\x80\x67"):  # the segment
                break
    return at


def _asf_end(read: _Read, size: int) -> int:
    """A header object, then a data object. A broadcast flag says that the second's size is not filled in."""
    header = int.from_bytes(read(16, 8), "little")
    properties = read(0, min(header, 1 << 20)).partition(b"\xa1\xdc\xab\x8c\x47\xa9\xcf\x11")[2]
    if int.from_bytes(properties[80:81]) & 1:
        return header
    return header + max(24, int.from_bytes(read(header + 16, 8), "little"))


def _avi_end(read: _Read, size: int) -> int:
    """The end of the last list of frames. The index that follows is not needed."""
    at = end = 0
    while len(head := read(at, 12)) == 12:
        length = int.from_bytes(head[4:8], "little")
        if head[:4] == b"LIST" and head[8:] == b"movi" and length != 0xFFFFFFFF:
            end = at + 8 + length
        at += 12 if head[:4] == b"RIFF" else 8 + length + length % 2
        if not head[:4].isalnum():
            break
    return end


def _mp4_end(read: _Read, size: int) -> int:
    at = end = 0
    while len(head := read(at, 16)) >= 8:
        length = int.from_bytes(head[:4])
        length = int.from_bytes(head[8:]) if length == 1 else length
        if length < 8:  # the box runs to the end of the file
            break
        at += length
        if head[4:8] in (b"moov", b"moof", b"mdat"):
            end = at
    return end


def _mpeg_end(read: _Read, size: int) -> int:
    at = 0
    while (head := read(at, 14)).startswith(b"\0\0\x01") and head[3:4] != b"\xb9":
        if head[3:4] != b"\xba":
            at += 6 + int.from_bytes(head[4:6])
        else:  # a pack header, of MPEG-2 or MPEG-1
            at += 14 + (head[-1] & 7) if int.from_bytes(head[4:5]) >> 6 == 1 else 12
    return at


def _flv_end(read: _Read, size: int) -> int:
    at = int.from_bytes(read(5, 4))
    while (head := read(at + 4, 4)) and head[0] in (8, 9, 18):  # sound, video, metadata
        at += 15 + int.from_bytes(head[1:])
    return at


def _ogg_end(read: _Read, size: int) -> int:
    at, closed = 0, False
    while len(head := read(at, 27)) == 27 and head.startswith(b"OggS"):
        at, closed = at + 27 + head[26] + sum(read(at + 27, head[26])), bool(head[5] & 4)
    return at if closed else size + 1


def _mxf_end(read: _Read, size: int) -> int:
    at = 0
    while (head := read(at, 25)).startswith(_MXF_KEY):
        first = int.from_bytes(head[16:17])
        at += 17 + (first if first < 128 else first - 128 + int.from_bytes(head[17 : 17 + first - 128]))
    return at


_ENDS: dict[str | None, Callable[[_Read, int], int]] = {
    "gif": _gif_end,
    "matroska": _matroska_end,
    "asf": _asf_end,
    "avi": _avi_end,
    "mp4": _mp4_end,
    "mpeg": _mpeg_end,
    "flv": _flv_end,
    "ogg": _ogg_end,
    "mxf": _mxf_end,
}
