"""Audio reaches the model as a plain NumPy front end would prepare it."""

import wave

import numpy as np
import pytest
from support.feeding import dumped, fed, refusal
from support.oracle import sqnr_db
from support.product import inspect, shared

RATE = 16000


def write_wav(path, points, rate=RATE):
    """Returns what the file holds, with its channels averaged."""
    codes = np.round(points.reshape(len(points), -1) * 32767).astype("<i2")
    with wave.open(str(path), "wb") as file:
        file.setparams((codes.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(codes.tobytes())
    return codes.mean(1) / 32768


def read_wav(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768


def write_flac(path, codes):
    """One mono frame of 16-bit points, stored verbatim."""

    def crc(data, bits, polynomial):
        value = 0
        for byte in data:
            value ^= byte << (bits - 8)
            for _ in range(8):
                value = (value << 1 ^ (polynomial if value >> (bits - 1) else 0)) % (1 << bits)
        return value.to_bytes(bits // 8, "big")

    count = len(codes)
    info = count.to_bytes(2, "big") * 2 + bytes(6) + (RATE << 44 | 15 << 36 | count).to_bytes(8, "big") + bytes(16)
    header = b"\xff\xf8\x70\x08\x00" + (count - 1).to_bytes(2, "big")
    frame = header + crc(header, 8, 0x07) + b"\x02" + codes.astype(">i2").tobytes()
    path.write_bytes(b"fLaC\x80\x00\x00\x22" + info + frame + crc(frame, 16, 0x8005))


def hann(length):
    return np.hanning(length + 1)[:-1]


def stft(signal, window, hop, center):
    """Time x frequency."""
    padded = np.pad(signal, len(window) // 2, "reflect") if center else signal
    return np.fft.rfft(np.lib.stride_tricks.sliding_window_view(padded, len(window))[::hop] * window)


def mel_bank(size, low, high):
    edges = 700 * np.expm1(np.linspace(np.log1p(low / 700), np.log1p(high / 700), 66))
    return np.stack([np.interp(np.fft.rfftfreq(size, 1 / RATE), edges[i : i + 3], [0, 1, 0]) for i in range(64)], 1)


def four_seconds(signal):
    return np.pad(signal, (0, 4 * RATE))[: 4 * RATE]


def gcrn(signal):
    spectrum = stft(four_seconds(signal), np.hamming(320), 160, True)
    return np.stack([spectrum.real, spectrum.imag])


def gtcrn(signal):
    spectrum = stft(signal, np.sqrt(hann(512)), 256, False).T
    return np.stack([spectrum.real, spectrum.imag], -1)


def vggish11(signal):
    return np.log(np.abs(stft(four_seconds(signal), hann(1024), 512, True)) ** 2 @ mel_bank(1024, 0, 8000) + 1e-9).T[
        None
    ]


def yamnet(signal):
    return np.log(np.abs(stft(signal, np.pad(hann(400), 56), 160, True)) @ mel_bank(512, 125, 7500) + 0.001)[None, :96]


def noise(*shape):
    return np.random.default_rng(0).uniform(-0.5, 0.5, shape)


@pytest.mark.parametrize(
    ("front_end", "shape"),
    [(gcrn, [1, 2, 401, 161]), (gtcrn, [1, 257, "T", 2]), (vggish11, [1, 1, 64, 126]), (yamnet, [1, 1, 96, 64])],
)
def test_front_ends_by_name_and_from_the_shape(tmp_path, front_end, shape):
    (tmp_path / "in").mkdir()
    signals = [write_wav(tmp_path / "in/1.wav", noise(20_001, 2)), write_wav(tmp_path / "in/2.wav", noise(70_000))]
    for flags in ([], ["--front-end", front_end.__name__]):
        for got, signal in zip(fed(tmp_path, shape, "--input", tmp_path / "in", *flags), signals, strict=True):
            np.testing.assert_allclose(got, front_end(signal)[None], atol=1e-5)


def test_a_model_of_one_frame_gets_a_sample_for_each(tmp_path):
    signal = write_wav(tmp_path / "a.wav", noise(1000))
    flags = ["--stft-size", 90, "--hop", 70, "--window", "hann", "--window-length", 80, "--center"]
    got = np.concatenate(fed(tmp_path, [1, 46, 1, 2], "--input", tmp_path / "a.wav", *flags))
    np.testing.assert_allclose(got[:, :, 0] @ [1, 1j], stft(signal, np.pad(hann(80), 5), 70, True), atol=1e-5)


def test_waveform_chunks(tmp_path):
    signal = write_wav(tmp_path / "a.wav", noise(1700))
    flags = ["--input", tmp_path / "a.wav"]
    np.testing.assert_array_equal(fed(tmp_path, [1, 500], *flags), signal[:1500].reshape(3, 1, 500))
    overlapping = fed(tmp_path, ["N", "T"], *flags, "--dim", "T=576", "--hop", 512)
    np.testing.assert_array_equal(overlapping, [signal[None, at : at + 576] for at in (0, 512, 1024)])
    np.testing.assert_array_equal(fed(tmp_path, [1, 1, 2000], *flags)[0][0, 0], np.pad(signal, (0, 300)))
    np.testing.assert_array_equal(fed(tmp_path, ["T"], *flags, "--duration", 0.1), [signal[:1600]])


def test_resampling_keeps_a_tone_and_removes_what_would_alias(tmp_path):
    time = np.arange(22050) / 44100
    write_wav(tmp_path / "a.wav", 0.4 * np.sin(2 * np.pi * 440 * time) + 0.4 * np.sin(2 * np.pi * 12000 * time), 44100)
    [got] = fed(tmp_path, ["T"], "--input", tmp_path / "a.wav")
    want = 0.4 * np.sin(2 * np.pi * 440 * np.arange(8000) / RATE)
    np.testing.assert_allclose(got[200:-200], want[200:-200], atol=1e-4)


def test_flac_and_damaged_files(tmp_path):
    codes = np.round(noise(1000) * 30000)
    write_flac(tmp_path / "a.flac", codes)
    np.testing.assert_array_equal(fed(tmp_path, ["T"], "--input", tmp_path / "a.flac"), [codes / 32768])
    (tmp_path / "cut.flac").write_bytes((tmp_path / "a.flac").read_bytes()[:900])
    assert "cut.flac: " in refusal(tmp_path, ["T"], "--input", tmp_path / "cut.flac")
    write_wav(tmp_path / "cut.wav", noise(1000))
    (tmp_path / "cut.wav").write_bytes((tmp_path / "cut.wav").read_bytes()[:900])
    assert "cut.wav: ends after 900 of its 2044 bytes" in refusal(tmp_path, ["T"], "--input", tmp_path / "cut.wav")
    (tmp_path / "text.wav").write_text("not a sound")
    assert "text.wav: is not a WAV or FLAC" in refusal(tmp_path, ["T"], "--input", tmp_path / "text.wav")
    assert "--front-end" in refusal(tmp_path, [1, 7, 9], "--input", tmp_path / "a.flac")


def gtcrn_arguments():
    folder = shared("data/models/gtcrn")
    states = [f"--state={name}_cache_out={name}_cache" for name in ("conv", "tra", "inter")]
    return [folder / "gtcrn_simple.onnx", "--input", folder / "mix.wav", "--center", *states]


def test_gtcrn_streams_to_its_published_output(tmp_path):
    frames = np.concatenate([sample["enh"] for sample in dumped(tmp_path, *gtcrn_arguments(), "--include", "enh")])
    window = np.sqrt(hann(512))
    pieces = np.fft.irfft(frames[:, :, 0] @ [1, 1j]) * window
    # The squares of this window add up to 1 at half overlap.
    enhanced = (pieces[:-1, 256:] + pieces[1:, :256]).ravel()
    assert sqnr_db([read_wav(shared("data/models/gtcrn/enh.wav"))], [enhanced]) >= 60


def test_gtcrn_streams_at_sixteen_bits(tmp_path):
    result = inspect(tmp_path, *gtcrn_arguments(), "--bits", 16, "--limit", 60, "--no-diagnose", "--no-timing")
    assert result["samples"] == 60
    assert 25 < result["outputs"][0]["sqnr_db"] < 100
