import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
import soundfile
from support import clip, run, run_json, same_scores, scores

from cabinsense.errors import AudioError
from cabinsense_tools.demo import CLIPS
from cabinsense_tools.files.audio import duration, read_mono, read_samples, to_pcm, write_audio
from cabinsense_tools.files.keys import Entry
from cabinsense_tools.files.segments import recordings

SPANS = [(0.5, 3.5), (4.25, 9), (12, 16)]
CODECS = {"flac": "flac", "wav": "pcm_s16le", "m4a": "aac", "opus": "libopus", "mkv": "libopus", "mp3": "mp3"}


@pytest.fixture(scope="module")
def samples():
    return np.concatenate([clip(event) for event in ("no_event", "phone", "talking", "siren")])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "drive.csv").write_text("start,end\n" + "".join(f"{start},{end}\n" for start, end in SPANS))
    return tmp_path


def encode(path, samples, codec, video=False, **options):
    with av.open(path, "w", options=options) as container:
        track = container.add_stream("mpeg4", 1, width=16, height=16) if video else None
        stream = container.add_stream(codec, 16000, {"abr": "1"} if codec == "mp3" else {}, layout="mono")
        stream.cctx.bit_rate = 48_000
        frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        frame.rate, frame.pts = 16000, 0
        container.mux([*stream.encode(frame), *stream.encode()])
        if track:
            container.mux([*track.encode(av.VideoFrame(16, 16)), *track.encode()])
    return path


def lag(heard, clean):
    """By how many samples `heard` comes late, after checking that it is the same sound."""
    size = len(heard) + len(clean)
    correlation = np.fft.irfft(np.fft.rfft(heard, size) * np.fft.rfft(clean, size).conj())
    assert correlation.max() > 0.8 * np.linalg.norm(heard) * np.linalg.norm(clean.astype(float))
    return (correlation.argmax() + size // 2) % size - size // 2


def window(path, span):
    return next(recordings([Entry(path.parent, path.name, span)], None))[1]


def assert_lossless(results, cabin, samples):
    assert [(result["start"], result["end"]) for result in results] == SPANS
    for result, (start, end) in zip(results, SPANS, strict=True):
        assert scores(result) == same_scores(cabin.detect(samples[round(start * 16000) : round(end * 16000)]))


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        *(("wav", codec) for codec in ("pcm_s16le", "pcm_s24le", "pcm_f32le", "pcm_f64le")),
        *(("flac", "flac"), ("m4a", "alac"), ("aiff", "pcm_s16be"), ("caf", "pcm_s16le"), ("mov", "pcm_s16le")),
    ],
)
def test_lossless_formats_give_the_clean_scores(folder, cabin, samples, suffix, codec):
    encode(folder / f"drive.{suffix}", samples, codec)
    assert_lossless(run_json("replay", folder), cabin, samples)


@pytest.mark.parametrize(
    ("name", "codec", "options", "delay"),
    [
        ("drive.m4a", "aac", {}, 0),
        ("drive.MP4", "aac", {"video": True}, 0),
        ("drive.opus", "libopus", {}, 0),
        ("drive.webm", "libopus", {}, 0),
        ("drive.wav", "pcm_u8", {}, 0),
        ("drive.mp3", "mp3", {"write_xing": "0"}, 1105),  # without that header, the encoder's delay is unknown
    ],
)
def test_lossy_formats_give_the_clean_windows(folder, samples, name, codec, options, delay):
    path = encode(folder / name, samples, codec, **options)
    assert [result["duration"] for result in run_json("replay", folder)] == [end - start for start, end in SPANS]
    assert lag(window(path, (12, 16)), samples[192_000:]) == pytest.approx(delay, abs=2)


@pytest.mark.parametrize("path", sorted(CLIPS.glob("*.opus")), ids=lambda path: path.stem)
def test_opus_decodes_as_libsndfile_does(path):
    """Spectrograms are compared, since at 48 kHz each of the codec's modes shifts the phase in its own way."""
    decoded = np.stack([read_mono(path), soundfile.read(path)[0]])
    ours, reference = np.abs(np.fft.rfft(decoded.reshape(2, -1, 400) * np.hanning(400)))
    assert np.linalg.norm(ours - reference) < 0.05 * np.linalg.norm(reference)


def test_an_mp3_files_stated_delay_is_removed(tmp_path, samples):
    soundfile.write(path := tmp_path / "drive.mp3", samples, 16000)
    assert lag(window(path, (12, 16)), samples[192_000:]) == 0


@pytest.mark.parametrize("coding", ["OPUS", "VORBIS"])
def test_every_link_of_a_chained_file_is_read(tmp_path, samples, coding):
    links = []
    for part in np.split(samples, 2):
        soundfile.write(path := tmp_path / "chain.ogg", part, 16000, coding, format="OGG")
        links.append(path.read_bytes())
    path.write_bytes(b"".join(links))
    assert duration(path) == pytest.approx(16, abs=0.02)
    assert abs(lag(window(path, (12, 16)), samples[192_000:])) <= 320


@pytest.mark.parametrize("kind", ["flac", "wav", "raw"])
def test_audio_may_come_through_a_pipe(folder, cabin, samples, kind):
    content, options = samples.tobytes(), ["--raw", "s16le:16000"]
    if kind != "raw":
        content, options = bytearray(encode(folder / f"piped.{kind}", samples, CODECS[kind]).read_bytes()), []
    if kind == "flac":
        content[22:26] = bytes(4)  # the length, which an encoder cannot write into a pipe
    command = [sys.executable, "-c", "from cabinsense_tools.cli import main; main()", "replay", "-", "--json"]
    printed = subprocess.check_output([*command, "--windows", folder / "drive.csv", *options], input=content)
    assert_lossless(list(map(json.loads, printed.splitlines())), cabin, samples)


def test_bare_pcm_needs_its_format(folder, cabin, samples):
    np.stack([samples // 7, samples], axis=1).astype(">i2").tofile(path := folder / "drive.pcm")
    assert "state its format with --raw" in run("replay", folder, status=1).stderr
    assert "s16le:48000:2" in run("detect", path, "--raw", "16000", status=2).stderr
    assert_lossless(run_json("replay", folder, "--raw", "s16be:16000:2", "--channel", 1), cabin, samples)


def damaged(folder, samples, suffix):
    content = bytearray((path := encode(folder / f"drive.{suffix}", samples, CODECS[suffix])).read_bytes())
    content[len(content) * 2 // 5 : len(content) * 2 // 5 + 2048] = bytes(2048)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("suffix", ["flac", "m4a", "opus", "mkv"])
def test_damage_is_named_and_shifts_nothing(folder, samples, suffix):
    path = damaged(folder, samples, suffix)
    outcome = run("replay", path, "--json", status=1)
    assert "drive.csv line 3: the audio is damaged from " in outcome.stderr
    assert [json.loads(line)["start"] for line in outcome.stdout.splitlines()] == [0.5, 12]
    assert abs(lag(window(path, (12, 15)), samples[192_000:])) <= 16
    (folder / "drive.csv").unlink()
    assert f"{path}: the audio is damaged from " in run("replay", path, status=1).stderr
    with pytest.raises(AudioError, match="damaged"):
        read_mono(path)


def test_without_timestamps_nothing_after_the_damage_is_scored(folder, samples):
    outcome = run("replay", damaged(folder, samples, "mp3"), "--json", status=1)
    assert "does not say how much time was lost" in outcome.stderr
    assert [json.loads(line)["start"] for line in outcome.stdout.splitlines()] == [0.5]


@pytest.mark.parametrize(("riff", "data"), [(0, 0), (8, 0), (36, 0), (2**32 - 1, 2**32 - 1), (32_036, 32_000)])
def test_a_wav_whose_recorder_died_is_read_whole_or_refused_for_that_reason(tmp_path, phone, riff, data):
    soundfile.write(path := tmp_path / "cut.wav", phone, 16000)
    content = bytearray(path.read_bytes())
    content[4:8], content[40:44] = riff.to_bytes(4, "little"), data.to_bytes(4, "little")
    path.write_bytes(content)
    if data == 32_000:
        assert "stopped before it wrote the length" in run("detect", path, status=1).stderr
        os.mkfifo(pipe := tmp_path / "pipe")
        with ThreadPoolExecutor() as pool:
            pool.submit(pipe.write_bytes, content)
            assert "stopped before it wrote the length" in run("detect", pipe, status=1).stderr
    else:
        assert run_json("detect", path)[0]["duration"] == 4


@pytest.mark.parametrize("tail", [b"LIST\4\0\0\0INFO", bytes(468), b"\xff" * 468, bytes(100_000)], ids=len)
def test_a_tag_or_padding_after_the_samples_is_no_fault(tmp_path, phone, tail):
    soundfile.write(path := tmp_path / "tagged.wav", phone, 16000)
    path.write_bytes(path.read_bytes() + tail)
    assert run_json("detect", path)[0]["duration"] == 4


def test_seeking_in_a_long_wav_is_exact_and_a_window_may_overhang_its_end(tmp_path):
    noise = np.random.default_rng(0).integers(-9000, 9000, 1_600_000, np.int16)
    soundfile.write(path := tmp_path / "long.wav", noise, 16000, format="RF64")
    entries = [Entry(tmp_path, "long.wav", span) for span in [(1, 2), (70.0001, 71), (99, 100.02)]]
    heard = [to_pcm(samples) for _, samples in recordings(entries, None)]
    assert np.array_equal(np.concatenate(heard), np.r_[noise[16000:32000], noise[1_120_002:1_136_000], noise[-16000:]])
    with pytest.raises(AudioError, match=r"long\.wav is 100\.0 s long"):
        list(recordings([entries[0], Entry(tmp_path, "long.wav", (200, 201))], None))
    assert duration(path) == 100


def test_a_playlist_opens_no_other_file(tmp_path, phone):
    write_audio(tmp_path / "other.wav", phone)
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    assert "cannot be read as audio" in run("detect", tmp_path / "list.wav", status=1).stderr


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "concat:a.wav", os.fsdecode(b"\xe4.wav")], ids=ascii)
def test_what_is_written_reads_back_the_same(tmp_path, phone, name):
    write_audio(path := tmp_path / name, stereo := np.stack([phone, -(phone // 2)], axis=1))
    samples, rate = read_samples(path)
    assert rate == 16000
    assert np.array_equal(samples, stereo)
    with path.open("rb") as file:
        assert np.array_equal(soundfile.read(file, dtype="int16")[0], stereo)
