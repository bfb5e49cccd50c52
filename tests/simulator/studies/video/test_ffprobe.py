import subprocess

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headend.errors import InputError
from headend.simulator.studies.video.ffprobe import COMMAND, read_packets
from tests.rig import program


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "clip.mp4"
    coding = "-v error -f lavfi -i testsrc2=s=64x48:d=2 -c:v mpeg4 -bf 2"
    subprocess.run([program("ffmpeg"), *coding.split(), path], check=True)
    return path


def probe(video, words):
    listing = video.with_suffix(".txt")
    done = subprocess.run([program("ffprobe"), *words, video], check=True, capture_output=True)
    listing.write_bytes(done.stdout)
    return read_packets(listing)[:2]


def test_each_form_that_ffprobe_prints_gives_the_same_packets(video):
    times, sizes = probe(video, COMMAND.split()[1:-1])
    assert np.diff(times) == pytest.approx([0.04] * 49)
    assert 0.8 < sizes.sum() / video.stat().st_size < 1
    for words in (
        "-show_packets -show_format -of csv",
        "-show_frames -of csv=p=0",
        "-show_entries packet=size,pts_time -of compact",
        "-show_packets -show_format -show_streams -of json",
        "-show_packets -show_format -of default=nw=1",
    ):
        assert np.array_equal(probe(video, words.split()), (times, sizes)), words
    with pytest.raises(InputError, match="ffprobe"):
        read_packets(video)


def read(folder, text):
    (folder / "packets.csv").write_text(text)
    return [column.tolist() for column in read_packets(folder / "packets.csv")[:2]]


@pytest.mark.parametrize(
    "text",
    [
        "0.000000,900\n1.000000,70\n0.500000,80\n",
        "\ufeffMy film\n\nSize;PTS time\n900;0\n\n80;0,5\n70;1\n",
        "0\t900.0\r\n5e-1\t80.0\r\n1\t70.0\r\n",
        "packet,0.000000,900\npacket,N/A,80\npacket,1.000000,70\n",
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    assert read(tmp_path, text) == [[0, 0.5, 1], [900, 80, 70]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,size\n0,5\n0.5,-1\n", "line 3, column 'size'"),
        ("time,size\n0,5\n0:00:01,1\n", "line 3, column 'time'"),
        ("packet,0,900\npacket,512,80\n", "which columns"),
        ("pts_time=0.0\nsize=3 Kibyte\n", "line 2"),
        ("time,size\n0,0\n1,0\n", "too few"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


WORDS = st.sampled_from(
    ["packet", "size", "pts_time", "N/A", "0.5", "7", "-1", "inf", *',,\n\n=;"']
)


@settings(max_examples=80)
@given(st.lists(WORDS, max_size=40))
def test_any_text_gives_usable_packets_or_a_message(tmp_path, words):
    try:
        times, sizes = read(tmp_path, "".join(words))
    except InputError:
        return
    assert len(times) == len(sizes) >= 2
    assert times == sorted(times)
    assert np.isfinite(times).all()
    assert min(sizes) >= 0


@pytest.mark.parametrize(
    ("header", "given", "unit", "size"),
    [("", None, "bytes", 800), ("", "bits", "bits", 100), ("time,bits\n", None, "bits", 100)],
)
def test_sizes_may_be_in_bits(tmp_path, header, given, unit, size):
    (path := tmp_path / "sizes.csv").write_text(f"{header}0.1,800\n0.2,800\n0.3,800\n")
    _, sizes, used = read_packets(path, given)
    assert (sizes.tolist(), used) == ([size] * 3, unit)
