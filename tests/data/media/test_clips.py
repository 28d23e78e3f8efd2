import av
import numpy as np
import pytest
from helpers import speckle, write_dicom
from PIL import Image

from zachvit_timm.data import read_clip
from zachvit_timm.data.lung.simulate import write_video
from zachvit_timm.data.media.clips import first_frame, is_clip
from zachvit_timm.data.media.images import read_still
from zachvit_timm.errors import InputError

CLIP = np.stack([np.add.outer(np.arange(48), np.arange(64)) + 12 * at for at in range(12)]).astype(np.uint8)


def test_video_gif_and_numbered_frames(tmp_path):
    write_video(tmp_path / "a.mp4", CLIP)
    (tmp_path / "a.mp4").rename(tmp_path / "a.AVI")
    frames = [Image.fromarray(frame) for frame in CLIP]
    frames[0].save(tmp_path / "a.gif", save_all=True, append_images=frames[1:])
    (tmp_path / "frames").mkdir()
    (tmp_path / "frames/Thumbs.db").touch()
    for at, frame in enumerate(frames):
        frame.save(tmp_path / f"frames/f{at}.png")
    for name in ("a.AVI", "a.gif", "frames"):
        assert np.abs(read_clip(tmp_path / name).astype(int) - CLIP).mean() < 1
        assert np.array_equal(read_clip(tmp_path / name, 4), read_clip(tmp_path / name)[1::3])


def test_real_videos_give_every_frame(real_data):
    for path in sorted((real_data / "lung/clips").iterdir()):
        with av.open(str(path)) as container:
            assert len(read_clip(path)) == sum(1 for _ in container.decode(video=0)), path


def test_a_video_whose_tags_are_not_utf8(tmp_path):
    write_video(path := tmp_path / "a.avi", CLIP)
    clean = read_clip(path)
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Löwe".encode("latin-1"), 1))
    assert np.array_equal(read_clip(path), clean)


def write_pages(path, frames, **options):
    first, *rest = (Image.fromarray(frame) for frame in frames)
    first.save(path, save_all=True, append_images=rest, **options)


def encode(path, frames, codec, orientation=None, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=25, height=frames.shape[1], width=frames.shape[2])
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if orientation:
            stream.set_display_rotation(orientation[0], hflip=orientation[1])
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray")))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.dcm", None, {}),
        ("a.gif", None, {}),
        ("a.tif", None, {}),
        ("a.tif", None, {"compression": "tiff_lzw"}),
        ("a.mp4", "mpeg4", {}),
        ("a.mp4", "mpeg4", {"movflags": "faststart"}),
        ("a.avi", "mjpeg", {}),
        ("a.mkv", "mpeg4", {}),
        ("a.webm", "libvpx", {"live": "1"}),
        ("a.wmv", "wmv2", {}),
        ("a.mpg", "mpeg2video", {}),
        ("a.ts", "mpeg2video", {}),
        ("a.mxf", "mpeg2video", {}),
        ("a.flv", "flv", {}),
        ("a.ogv", "libvpx", {}),
        ("a.h264", "h264", {}),
    ],
)
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_truncated_clips_are_named(tmp_path, name, codec, options):
    path, frames = tmp_path / name, speckle(0, 30, level=250)
    if codec:
        encode(path, frames, codec, **options)
    else:
        (write_dicom if name == "a.dcm" else write_pages)(path, frames, **options)
    assert is_clip(path) and read_clip(path).shape == frames.shape
    whole = path.read_bytes()
    for kept in (0, 0.33, 0.61, 0.87):
        path.write_bytes(whole[: int(kept * len(whole))])
        with pytest.raises(InputError, match=f"{name}: cannot be read as a clip"):
            read_clip(path, 4)


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "mjpeg"), ("a.mkv", "mpeg4"), ("a.wmv", "wmv2")])
def test_a_cut_between_two_frames_is_noticed_and_padding_is_not_a_cut(tmp_path, name, codec):
    path = encode(tmp_path / name, speckle(0, 30, level=250), codec)
    whole = path.read_bytes()
    with av.open(str(path)) as container:
        cut = [packet.pos for packet in container.demux(video=0)][20]
    path.write_bytes(whole + bytes(512))
    assert len(read_clip(path)) == 30
    path.write_bytes(whole[: cut - 8 * name.endswith("avi")])
    with pytest.raises(InputError, match="truncated"):
        read_clip(path)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_video_is_turned_and_mirrored_as_a_player_shows_it(tmp_path, turns, mirrored):
    stored = read_clip(encode(tmp_path / "plain.mp4", CLIP[:2], "mpeg4"))
    expected = np.rot90(stored, turns, (1, 2))[..., :: -1 if mirrored else 1]
    assert np.array_equal(read_clip(encode(tmp_path / "a.mp4", CLIP[:2], "mpeg4", (90 * turns, mirrored))), expected)


@pytest.mark.parametrize("name", ["a.tif", "no_suffix", "a.png"])
def test_pages_are_frames(tmp_path, name):
    write_pages(tmp_path / name, CLIP, format="PNG" if name == "a.png" else "TIFF")
    assert np.array_equal(read_clip(tmp_path / name), CLIP)
    assert np.array_equal(read_clip(tmp_path / name, 3), CLIP[[2, 6, 10]])


def test_a_deep_clip_has_one_scale_whichever_frames_are_read(tmp_path):
    fading = CLIP[-1] // np.arange(12, 0, -1, dtype=np.uint8)[:, None, None]
    deep = np.rint(fading * (4095 / 255)).astype(np.uint16)
    write_pages(tmp_path / "a.tif", deep)
    write_dicom(tmp_path / "a.dcm", deep, bits=16)
    (tmp_path / "frames").mkdir()
    for at, frame in enumerate(deep):
        Image.fromarray(frame).save(tmp_path / f"frames/{at}.png")
    for name in ("a.tif", "a.dcm", "frames"):
        assert np.array_equal(read_clip(tmp_path / name), fading)
        assert np.array_equal(read_clip(tmp_path / name, 1), fading[6:7])


def test_the_first_frame_of_every_form(tmp_path):
    write_video(tmp_path / "a.mp4", CLIP)
    (tmp_path / "video").write_bytes((tmp_path / "a.mp4").read_bytes())
    write_pages(tmp_path / "a.gif", CLIP)
    write_pages(tmp_path / "a.tif", CLIP)
    write_dicom(tmp_path / "IM1", np.stack([CLIP] * 3, -1), "RGB", PatientID="P7")
    (tmp_path / "frames").mkdir()
    for at, frame in enumerate(CLIP):
        write_dicom(tmp_path / f"frames/{at}", frame, PatientID="P8")
    for name, patient in {"a.mp4": "", "video": "", "a.gif": "", "a.tif": "", "IM1": "P7", "frames": "P8"}.items():
        still = first_frame(tmp_path / name)
        assert is_clip(tmp_path / name) and still.patient == patient
        assert still.pixels.dtype == np.uint8 and np.array_equal(still.pixels, read_clip(tmp_path / name)[0])
        if name != "frames":
            with pytest.raises(InputError, match=r"^x: holds several frames"):
                read_still(tmp_path / name, "x")


def test_stills_and_unreadable_files_are_not_clips(tmp_path):
    for name in ("a.png", "a.gif", "a.tif", "a.jpg"):
        Image.fromarray(CLIP[0]).save(tmp_path / name)
    write_dicom(tmp_path / "IM1", CLIP[:1])
    (tmp_path / "junk.dcm").write_bytes(b"junk")
    assert not any(map(is_clip, [*tmp_path.iterdir(), tmp_path / "missing.png"]))


def test_a_folder_of_clips_is_not_a_clip(tmp_path):
    with pytest.raises(InputError, match="has no frames"):
        read_clip(tmp_path)
    write_dicom(tmp_path / "a.dcm", CLIP)
    with pytest.raises(InputError, match=r"a\.dcm: is not a single frame"):
        read_clip(tmp_path)


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.h264"])
def test_a_few_frames_of_a_video_with_b_frames_are_those_of_the_whole(tmp_path, name):
    texture = speckle(0, 1, level=250)[0]
    path = encode(tmp_path / name, np.stack([np.roll(texture, at, 1) for at in range(60)]), "h264")
    with av.open(str(path)) as container:
        container.streams.video[0].codec_context.skip_frame = "NONREF"
        assert sum(1 for _ in container.decode(video=0)) < 50
    whole = read_clip(path)
    assert len(whole) == 60 and np.array_equal(read_clip(path, 12), whole[2::5])
