"""Images reach the model as Pillow would prepare them."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from support.feeding import fed, refusal
from support.product import shared

NCHW = [1, 3, 20, 24]


@pytest.fixture
def photo():
    return Image.open(shared("data/models/images/chelsea.png")).convert("RGB").crop((100, 60, 231, 157))


def saved(image, path, **options):
    path.parent.mkdir(exist_ok=True)
    image.save(path, **options)
    return path


def planes(image):
    return np.atleast_3d(np.asarray(image, np.float64)).transpose(2, 0, 1)[None]


def png_bytes(height, width, depth, color_type, rows):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic", "lanczos"])
def test_resizing_is_within_one_level_of_pillow(tmp_path, photo, interpolation):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (75, 33, 3), np.uint8))
    images = [photo, photo.crop((0, 0, 9, 7)), noise, photo.crop((0, 0, 24, 50)), photo.crop((0, 0, 1, 1))]
    for index, image in enumerate(images):
        saved(image, tmp_path / "in" / f"{index}.png")
    got = fed(tmp_path, NCHW, "--input", tmp_path / "in", "--interpolation", interpolation)
    want = [planes(image.resize((24, 20), Image.Resampling[interpolation.upper()])) for image in images]
    np.testing.assert_allclose(got, want, atol=1)


def test_without_antialiasing_a_pixel_mixes_only_its_neighbours(tmp_path, photo):
    pixels = planes(photo.crop((0, 0, 96, 80)))
    path = saved(photo.crop((0, 0, 96, 80)), tmp_path / "a.png")
    blocks = pixels.reshape(1, 3, 20, 4, 24, 4)
    [plain] = fed(tmp_path, NCHW, "--input", path, "--no-antialias")
    np.testing.assert_allclose(plain, blocks[:, :, :, 1:3, :, 1:3].mean((3, 5)), atol=0.5)
    [area] = fed(tmp_path, NCHW, "--input", path, "--interpolation", "area")
    np.testing.assert_allclose(area, blocks.mean((3, 5)), atol=0.5)


@pytest.mark.parametrize(("channels", "mode"), [(1, "L"), (3, "RGB"), (4, "RGBA")])
def test_every_kind_of_file_decodes_as_in_pillow(tmp_path, photo, channels, mode):
    translucent = photo.copy()
    translucent.putalpha(photo.convert("L"))
    files = [saved(translucent.convert(m), tmp_path / f"{m}.png") for m in ("1", "L", "LA", "RGBA")]
    files += [saved(photo.quantize(colors), tmp_path / f"palette{colors}.png") for colors in (4, 200)]
    files += [saved(photo.convert(m), tmp_path / f"{m}.JPG") for m in ("L", "RGB", "CMYK")]
    files += [saved(photo, tmp_path / "progressive.jpeg", progressive=True)]
    files += [saved(photo, tmp_path / "really_a_jpeg.png", format="JPEG")]
    files += [saved(translucent.convert(m), tmp_path / f"{m}.bmp") for m in ("1", "L", "RGB", "RGBA")]
    files += [saved(photo.quantize(200), tmp_path / f"palette.{suffix}") for suffix in ("BMP", "tif")]
    files += [saved(translucent.convert(m), tmp_path / f"{m}.tif") for m in ("1", "L", "LA", "RGB", "RGBA", "CMYK")]
    files += [saved(photo, tmp_path / f"{c}.tiff", compression=c, strip_size=4096) for c in ("tiff_lzw", "jpeg")]
    files += [saved(photo, tmp_path / "lossy.webp"), saved(translucent, tmp_path / "exact.webp", lossless=True)]
    got = fed(tmp_path, [1, channels, "h", "w"], *(f"--input={path}" for path in files))
    np.testing.assert_allclose(got, [planes(Image.open(path).convert(mode)) for path in files], atol=1)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_exif_orientation_is_applied(tmp_path, photo, suffix):
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[0x0112] = orientation
        saved(photo, tmp_path / "in" / f"{orientation}.{suffix}", exif=exif)
    got = fed(tmp_path, [1, 3, "h", "w"], "--input", tmp_path / "in")
    for sample, path in zip(got, sorted((tmp_path / "in").iterdir()), strict=True):
        np.testing.assert_allclose(sample, planes(ImageOps.exif_transpose(Image.open(path))), atol=1)


def test_sixteen_bits_keep_their_precision(tmp_path):
    levels = np.random.default_rng(1).integers(0, 65536, (20, 24, 3))
    (tmp_path / "deep.png").write_bytes(png_bytes(20, 24, 16, 2, [row.astype(">u2").tobytes() for row in levels]))
    np.testing.assert_allclose(
        fed(tmp_path, NCHW, "--input", tmp_path / "deep.png")[0], planes(levels) / 257, atol=1e-4
    )


def bmp_bytes(height, width, bits, compression, table, rows):
    header = struct.pack("<IiiHHI", 40, width, height, 1, bits, compression) + bytes(20)
    start = 14 + len(header) + len(table)
    return b"BM" + struct.pack("<III", start + len(rows), 0, start) + header + table + rows


def test_bmp_forms_that_pillow_reads_but_does_not_write(tmp_path):
    noise = np.random.default_rng(2).bytes
    forms = [
        bmp_bytes(-3, 5, 24, 0, b"", noise(48)),
        bmp_bytes(3, 5, 4, 0, noise(64), noise(12)),
        bmp_bytes(3, 5, 16, 0, b"", noise(36)),
        bmp_bytes(3, 5, 16, 3, struct.pack("<3I", 0xF800, 0x7E0, 0x1F), noise(36)),
        bmp_bytes(3, 5, 8, 1, noise(1024), bytes([5, 9, 0, 0, 2, 7, 0, 3, 1, 2, 3, 0, 0, 0, 5, 200, 0, 1])),
    ]
    files = [tmp_path / f"{index}.bmp" for index in range(len(forms))]
    for path, data in zip(files, forms):
        path.write_bytes(data)
    got = fed(tmp_path, [1, 3, "h", "w"], *(f"--input={path}" for path in files))
    np.testing.assert_allclose(got, [planes(Image.open(path).convert("RGB")) for path in files], atol=1)


def test_a_tiff_of_sixteen_bits_in_tiles_and_planes(tmp_path):
    levels = np.random.default_rng(1).integers(0, 65536, (3, 32, 32))
    tiles = levels.reshape(3, 2, 16, 2, 16).transpose(0, 1, 3, 2, 4).astype(">u2").tobytes()
    lists = struct.pack(">24I", *range(8, 8 + len(tiles), 512), *[512] * 12)
    tags = {256: 24, 257: 20, 258: 16, 262: 2, 277: 3, 284: 2, 322: 16, 323: 16}
    entries = [struct.pack(">HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items()]
    entries += [struct.pack(">HHII", tag, 4, 12, 8 + len(tiles) + at) for tag, at in ((324, 0), (325, 48))]
    head = b"MM\0*" + struct.pack(">I", 8 + len(tiles) + len(lists))
    (tmp_path / "deep.tif").write_bytes(head + tiles + lists + struct.pack(">H", 10) + b"".join(entries) + bytes(4))
    [got] = fed(tmp_path, NCHW, "--input", tmp_path / "deep.tif")
    np.testing.assert_allclose(got[0], levels[:, :20, :24] / 257, atol=1e-4)


def test_the_usual_classifier_recipe_in_either_layout(tmp_path, photo):
    flags = ["--input", saved(photo, tmp_path / "a.png"), "--resize", 32, "--channel-order", "bgr"]
    flags += ["--mean", "104,117,123", "--std", "2,4,8", "--scale", "1/2"]
    cropped = np.asarray(photo.resize((43, 32), Image.Resampling.BILINEAR))[6:26, 10:34, ::-1]
    want = (cropped - [104, 117, 123]) / [4, 8, 16]
    np.testing.assert_allclose(fed(tmp_path, NCHW, *flags)[0], planes(want), atol=0.25)
    np.testing.assert_allclose(fed(tmp_path, ["N", 20, 24, 3], *flags)[0], want[None], atol=0.25)
    np.testing.assert_allclose(fed(tmp_path, [1, "h", "w", 3], *flags, "--crop", "20x24")[0], want[None], atol=0.25)


@pytest.mark.parametrize(("flag", "top"), [("--letterbox", 5), ("--letterbox-corner", 0)])
def test_letterbox(tmp_path, photo, flag, top):
    want = Image.new("RGB", (40, 40), (114, 0, 7))
    want.paste(photo.resize((40, 30), Image.Resampling.BILINEAR), (0, top))
    flags = ["--input", saved(photo, tmp_path / "a.png"), flag, "--pad-color", "114,0,7"]
    [got] = fed(tmp_path, (np.uint8, [1, 40, 40, 3]), *flags)
    np.testing.assert_allclose(got[0].astype(int), np.asarray(want), atol=1)


def test_bad_images_are_refused_by_name(tmp_path, photo):
    for suffix in ("png", "jpg", "webp", "tif", "bmp"):
        path = saved(photo, tmp_path / f"cut.{suffix}")
        path.write_bytes(path.read_bytes()[:-700])
        assert f"cut.{suffix}: is not a readable" in refusal(tmp_path, NCHW, "--input", path)
    (tmp_path / "huge.png").write_bytes(png_bytes(900_000, 900_000, 8, 2, []))
    assert "900000x900000" in refusal(tmp_path, NCHW, "--input", tmp_path / "huge.png")
    good = saved(photo, tmp_path / "good.png")
    assert "no axis of 1, 3 or 4 channels" in refusal(tmp_path, [1, 8, 8, 8], "--input", good)
    assert "has 2 values" in refusal(tmp_path, NCHW, "--input", good, "--mean", "1,2")
    assert "--mean 128" in refusal(tmp_path, (np.int8, NCHW), "--input", good)
