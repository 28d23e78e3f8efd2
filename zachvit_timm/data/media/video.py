"""Video, through FFmpeg, as upright 8-bit grey frames."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from ...extras import require
from .containers import is_truncated
from .frames import TRUNCATED, Frames, Still, check_size, turned

if TYPE_CHECKING:
    import av

_TAIL = 4  # frames. A stream that states no size shows a cut only in its last packet, which B-frames can move forward


class VideoFrames(Frames):
    def __init__(self, file: BinaryIO, path: Path | None = None, patient: str = "") -> None:
        self.file, self.path, self.patient = file, path, patient
        self._positions: dict[int | None, int] = {}  # by time stamp, if `count` found that those can be trusted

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
        stamps: list[int] = []
        with self._open() as container:
            format, codec = container.format.name, container.streams.video[0].codec_context.name
            regular = "mp4" in format and codec in ("h264", "hevc")
            for packet in container.demux(video=0):
                if packet.is_corrupt:
                    raise ValueError(TRUNCATED)
                if packet.is_discard:
                    regular = False
                elif packet.size:
                    regular &= packet.pts is not None and (packet.pts > stamps[0] if stamps else packet.is_keyframe)
                    stamps.append(packet.pts or 0)
        if is_truncated(self.file, format):
            raise ValueError(TRUNCATED)
        if regular and len(set(stamps)) == len(stamps):
            self._positions = {stamp: at for at, stamp in enumerate(sorted(stamps))}
        return len(stamps)

    def _decoded(self, container: "av.container.InputContainer", wanted: set[int]) -> Iterator[tuple[int, Any]]:
        """Frames with their positions. Where these are known, one that nothing needs is not decoded at all."""
        if not self._positions:
            yield from enumerate(container.decode(video=0))
            return
        codec, needed = container.streams.video[0].codec_context, wanted | set(range(len(self._positions))[-_TAIL:])
        for packet in container.demux(video=0):
            codec.skip_frame = "DEFAULT" if self._positions.get(packet.pts) in needed else "NONREF"
            yield from ((self._positions[frame.pts], frame) for frame in packet.decode())

    def read(self, positions: Sequence[int]) -> Iterator[Still]:
        with self._open() as container:
            from av.video.reformatter import VideoReformatter

            wanted, to_grey = set(positions), VideoReformatter()
            codec = container.streams.video[0].codec_context
            check_size(codec.width, codec.height)
            codec.thread_count = 1  # clips are decoded side by side
            damaged = orientation = None
            for at, frame in self._decoded(container, wanted):
                orientation = orientation or _orientation(frame)
                if frame.is_corrupt:
                    damaged = at
                if at in wanted:
                    grey = to_grey.reformat(frame, format="gray", dst_color_range="JPEG", threads=1).to_ndarray()
                    yield Still(turned(grey, *orientation), self.patient)
            if damaged is not None and at - damaged < _TAIL:
                raise ValueError(TRUNCATED)


def _orientation(frame: "av.VideoFrame") -> tuple[bool, bool, bool]:
    """The arguments of `turned`. The display matrix maps (x, y) to (ax + cy, bx + dy), so it can mirror too."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return (True, b < 0, c < 0) if abs(b) > abs(a) else (False, d < 0, a < 0)
