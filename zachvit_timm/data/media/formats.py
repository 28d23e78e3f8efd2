"""Which decoder a file needs. The DICOM and video libraries are imported only when one does."""

from pathlib import Path
from typing import BinaryIO

from ...extras import require
from .containers import container_of
from .frames import Frames
from .pictures import PictureFrames
from .video import VideoFrames

_PICTURES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm"}
_VIDEOS = {".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv", ".ogv", ".nut", ".ivf"}
_VIDEOS |= {".mpg", ".mpeg", ".m2v", ".vob", ".ts", ".mts", ".m2ts", ".h264", ".h265", ".hevc", ".mjpeg", ".y4m"}
_PICTURE_STARTS = (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_BARE_DICOM_STARTS = (b"\x08\0", b"\0\x08\0", b"\x02\0\0\0UL", b"\x02\0\x01\0OB")  # the first tag, with no preamble


def open_frames(file: BinaryIO, path: Path | None = None, as_clip: bool = False) -> Frames:
    """The frames of an open file, told by its first bytes and then by its suffix.

    With `as_clip`, FFmpeg gets whatever is not known to be DICOM or a picture, GIF included. Otherwise Pillow does.
    """
    start, suffix = file.read(132), path.suffix.lower() if path else ""
    file.seek(0)
    picture = start.startswith(_PICTURE_STARTS) and suffix != ".mjpeg"
    bare_dicom = start.startswith(_BARE_DICOM_STARTS) and suffix != ".tga"
    if start[128:] == b"DICM" or bare_dicom or (suffix in (".dcm", ".dicom") and not picture):
        require("pydicom", "reading DICOM")
        from .dicom import open_dicom

        return open_dicom(file)
    if as_clip:
        video = suffix not in _PICTURES and not picture
    else:
        video = not picture and (suffix in _VIDEOS or container_of(start) not in (None, "gif"))
    return VideoFrames(file, path) if video else PictureFrames(file)
