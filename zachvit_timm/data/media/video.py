"""Video, through FFmpeg, as upright 8-bit grey frames."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from ...extras import require
from .containers import is_truncated
from .frames import TRUNCATED, Frames, Still, check_size, turned

if TYPE_CHECKING:
    import av


class VideoFrames(Frames):
    def __init__(self, file: BinaryIO, path: Path | None = None, patient: str = "") -> None:
        self.file, self.path, self.patient = file, path, patient

    def _open(self) -> "av.container.InputContainer":
        self.file.seek(0)
        source = f"file:{self.path}" if self.path else self.file
        # A playlist must not make FFmpeg fetch anything.
        container = require("av", "reading video").open(source, "r", container_options={"protocol_whitelist": "file"})
        if not container.streams.video:
            container.close()
            raise ValueError("it has no video stream")
        return container

    def is_clip(self) -> bool:
        return True

    def count(self) -> int:
        """Headers often give a wrong count; counting packets costs no decoding."""
        count = 0
        with self._open() as container:
            format = container.format.name
            for packet in container.demux(video=0):
                if packet.is_corrupt:
                    raise ValueError(TRUNCATED)
                count += packet.size > 0 and not packet.is_discard
        if is_truncated(self.file, format):
            raise ValueError(TRUNCATED)
        return count

    def read(self, positions: Sequence[int]) -> Iterator[Still]:
        with self._open() as container:
            from av.video.reformatter import VideoReformatter

            wanted, to_grey = set(positions), VideoReformatter()
            codec = container.streams.video[0].codec_context
            check_size(codec.width, codec.height)
            codec.thread_count = 1  # clips are decoded side by side
            damaged = None
            for at, frame in enumerate(container.decode(video=0)):
                if at == 0:
                    orientation = _orientation(frame)
                if frame.is_corrupt:
                    damaged = at
                if at in wanted:
                    grey = to_grey.reformat(frame, format="gray", dst_color_range="JPEG", threads=1).to_ndarray()
                    yield Still(turned(grey, *orientation), self.patient)
            # A stream that states no size shows a cut only in its last packet, which B-frames can move forward.
            if damaged is not None and at - damaged < 4:
                raise ValueError(TRUNCATED)


def _orientation(frame: "av.VideoFrame") -> tuple[bool, bool, bool]:
    """The arguments of `turned`. The display matrix maps (x, y) to (ax + cy, bx + dy), so it can mirror too."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return (True, b < 0, c < 0) if abs(b) > abs(a) else (False, d < 0, a < 0)
