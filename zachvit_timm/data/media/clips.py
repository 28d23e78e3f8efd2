"""A clip, in any of its forms, as 8-bit grey frames."""

import os
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from ...errors import InputError, blame
from ..files import entries
from .dicom import Picker, dicom_frames
from .images import open_image

MAX_FRAMES = 100_000
MAX_BYTES = 8 << 30  # of the frames that one call returns
_STILLS = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm"}


def spaced(count: int, most: int) -> list[int]:
    """`most` evenly spaced positions among `count`; some repeat if there are fewer."""
    return [(2 * at + 1) * count // (2 * most) for at in range(most)]


def read_clip(path: str | os.PathLike[str], max_frames: int | None = None) -> np.ndarray:
    """uint8 [frames, height, width] from DICOM, video, GIF, one image, or a folder of numbered frames.

    With `max_frames`, a longer clip gives that many evenly spaced frames, and only those are held in memory.
    """
    path, planned = Path(path), 0

    def pick(count: int) -> list[int]:
        nonlocal planned
        if count > MAX_FRAMES:
            raise InputError(f"{path}: has {count:,} frames; the limit is {MAX_FRAMES:,}.")
        planned = min(count, max_frames or count)
        return spaced(count, planned)

    with blame(path, "cannot be read as a clip"):
        clip, filled = np.empty(0, np.uint8), 0
        for frame in _frames(path, pick):
            if not filled:
                if planned * frame.size > MAX_BYTES:
                    raise InputError(f"{path}: its frames take more than {MAX_BYTES >> 30} GB. Pass max_frames.")
                clip = np.empty((planned, *frame.shape), np.uint8)
            if frame.shape != clip.shape[1:]:
                raise ValueError(f"its frames differ in size: {clip.shape[1:]} and {frame.shape}")
            clip[filled] = frame
            filled += 1
        if not filled:
            raise ValueError("it has no frames")
        return clip[:filled]


def _frames(path: Path, pick: Picker) -> Iterator[np.ndarray]:
    if path.is_dir():
        files = entries(path)
        return (_only_frame(files[at]) for at in pick(len(files)))
    with path.open("rb") as file:
        start = file.read(132)
    if start[128:] == b"DICM" or start[:2] == b"\x08\x00" or path.suffix.lower() in (".dcm", ".dicom"):
        return dicom_frames(path, pick)
    if path.suffix.lower() in _STILLS:
        return (np.asarray(open_image(path, path).convert("L")) for _ in pick(1))
    return _video_frames(path, pick)


def is_one_frame(path: Path) -> bool:
    return not path.is_dir() and len(read_clip(path, 2)) == 1


def _only_frame(path: Path) -> np.ndarray:
    if path.is_dir() or len(frames := read_clip(path, 2)) > 1:
        raise InputError(f"{path}: is not a single frame, so {path.parent} is not one clip. Name each clip instead.")
    return frames[0]


def _video_frames(path: Path, pick: Picker) -> Iterator[np.ndarray]:
    def opened() -> av.container.InputContainer:
        # A playlist must not make FFmpeg fetch anything.
        return av.open(f"file:{path}", container_options={"protocol_whitelist": "file"})

    with opened() as container:  # headers often give a wrong count; counting packets costs no decoding
        if not container.streams.video:
            raise ValueError("it has no video stream")
        count = 0
        for packet in container.demux(video=0):
            if packet.is_corrupt:
                raise ValueError("it is truncated or damaged")
            count += packet.size > 0 and not packet.is_discard
    wanted, to_grey = set(pick(count)), VideoReformatter()
    with opened() as container:
        container.streams.video[0].codec_context.thread_count = 1  # clips are decoded side by side
        for at, frame in enumerate(container.decode(video=0)):
            if at in wanted:
                grey = to_grey.reformat(frame, format="gray", dst_color_range="JPEG").to_ndarray()
                yield np.rot90(grey, round(frame.rotation / 90))
