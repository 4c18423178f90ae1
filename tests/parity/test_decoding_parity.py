"""decode_image under the launcher gives torchvision's values, for each kind of file and mode."""

import io
import pickle
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

PROGRAM = """if True:
    import pickle, sys, torch
    from torchvision.io import ImageReadMode, decode_image
    results = {}
    for name, data in pickle.load(open("files", "rb")).items():
        for mode in ImageReadMode:
            try:
                image = decode_image(torch.tensor(list(data), dtype=torch.uint8), mode, True)
                results[name, mode.name] = image.numpy().copy()
            except RuntimeError:
                results[name, mode.name] = None
    pickle.dump(results, open(sys.argv[1], "wb"))
"""

NOISE = np.random.default_rng(0).integers(256, size=(9, 12, 8), dtype=np.uint8)


def by_pillow(mode, format, orientation=1, **options):
    colours = Image.fromarray(NOISE[..., :4].copy(), "CMYK" if mode == "CMYK" else "RGBA")
    image = colours.convert("RGB").quantize(200) if mode == "P" else colours.convert(mode)
    exif, stream = Image.Exif(), io.BytesIO()
    exif[0x112] = orientation
    image.save(stream, format, exif=exif, **options)
    return stream.getvalue()


def sixteen_bit_png(colour_type, channels):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join(b"\1" + row[:, : 2 * channels].tobytes() for row in NOISE)
    header = b"IHDR" + struct.pack(">2I5B", 12, 9, 16, colour_type, 0, 0, 0)
    parts = [header, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts))


FILES = {
    **{f"jpeg {mode}": by_pillow(mode, "JPEG") for mode in ("L", "RGB", "CMYK")},
    **{f"jpeg turned {turn}": by_pillow("RGB", "JPEG", turn) for turn in range(2, 9)},
    **{f"png {mode}": by_pillow(mode, "PNG") for mode in ("1", "L", "LA", "P", "RGB", "RGBA")},
    **{f"png 16 {n}": sixteen_bit_png(kind, n) for kind, n in {0: 1, 4: 2, 2: 3, 6: 4}.items()},
    **{f"webp {mode}": by_pillow(mode, "WEBP", lossless=True) for mode in ("RGB", "RGBA")},
    "png turned": by_pillow("RGB", "PNG", 6),
    "png with a clear colour": by_pillow(
        "RGB", "PNG", transparency=tuple(NOISE[0, 0, :3].tolist())
    ),
    "png with a clear palette": by_pillow("P", "PNG", transparency=bytes(range(200))),
    "gif": by_pillow("P", "GIF"),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    (folder / "files").write_bytes(pickle.dumps(FILES))
    (folder / "decode.py").write_text(PROGRAM)
    for name, launcher in {"ours": ["-m", "tallow", "run"], "theirs": []}.items():
        subprocess.run([sys.executable, *launcher, "decode.py", name], cwd=folder, check=True)
    return [pickle.loads((folder / name).read_bytes()) for name in ("ours", "theirs")]


@pytest.mark.parametrize("mode", ["UNCHANGED", "GRAY", "GRAY_ALPHA", "RGB", "RGB_ALPHA"])
@pytest.mark.parametrize("name", FILES)
def test_pixels_are_torchvisions(results, name, mode):
    ours, theirs = (each[name, mode] for each in results)
    if name in ("png 1", "png P") and mode.endswith("ALPHA"):
        # torchvision gives the first an alpha of 1, and the second uninitialised memory.
        colour = results[1][name, mode.removesuffix("_ALPHA")]
        theirs = np.concatenate([colour, np.full_like(colour[:1], 255)])
    np.testing.assert_array_equal(ours, theirs, strict=True)
