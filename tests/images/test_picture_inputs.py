"""Pictures, masks and prompts as people give them."""

import io
import os

import inferna
import numpy as np
import PIL.Image
import pytest
from inferna import _media, sd
from support import diffusion
from support.diffusion import CAT

PHOTO = np.random.default_rng(0).integers(80, 176, (75, 100, 3), np.uint8)
MARKED = np.zeros((75, 100), bool)
MARKED[20:55, 60:90] = True


@pytest.fixture(scope="module")
def context(sdxs):
    with sd.SDContext(sdxs, seed=1, sample_steps=2) as loaded:
        yield loaded


def encoded(pixels, kind, **options):
    PIL.Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("kind", "options"),
    [(kind, {}) for kind in ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")]
    + [("JPEG", {"progressive": True})],
)
def test_a_file_that_is_cut_off_is_refused(kind, options):
    file = encoded(PHOTO, kind, **options)
    assert sd.SDImage(file + b"trailer").height == 75
    with pytest.raises(inferna.InvalidArgumentError, match="cannot be read"):
        sd.SDImage(file[: len(file) * 3 // 4])
    if kind == "JPEG":
        with pytest.raises(inferna.InvalidArgumentError, match="cannot be read"):
            sd.SDImage(PIL.Image.open(io.BytesIO(file[: len(file) * 3 // 4])))


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "TIFF"])
def test_exif_turns_every_format_upright(kind):
    (exif := PIL.Image.Exif())[0x0112] = 6
    file = encoded(MARKED * np.uint8(255), kind, exif=exif)
    for source in (file, PIL.Image.open(io.BytesIO(file))):
        assert np.array_equal(sd.SDImage(source).to_numpy()[..., 0] > 127, np.rot90(MARKED, -1))


def test_sixteen_bits_keep_their_range():
    ramp = np.tile(np.arange(256, dtype=np.uint16) * 257, (2, 1))
    files = [encoded(ramp, kind) for kind in ("PNG", "TIFF")]
    images = [
        PIL.Image.fromarray(each) for each in (ramp, np.int32(ramp), np.float32(ramp / 65535))
    ]
    for source in [ramp, *files, *images]:
        assert np.array_equal(sd.SDImage(source).to_numpy()[0, :, 0], range(256))


def test_a_format_that_is_refused_is_named_and_so_is_a_page_left_out(caplog):
    with pytest.raises(inferna.InvalidArgumentError, match="but AVIF"):
        sd.SDImage(encoded(PHOTO, "AVIF"))
    sd.SDImage(encoded(PHOTO, "TIFF", save_all=True, append_images=[PIL.Image.new("L", (2, 2))]))
    assert "several pages" in caplog.text


def test_an_open_file_serves_every_turn():
    png = encoded(PHOTO[:8, :8], "PNG")
    (written := io.BytesIO()).write(png)
    reading, writing = os.pipe()
    os.write(writing, png)
    os.close(writing)
    for file in (io.BytesIO(png), written, os.fdopen(reading, "rb")):
        with file:
            assert _media.read("image", file) == _media.read("image", file) == png
        assert _media.read("image", file) == png


def test_every_kind_of_mask_redraws_its_area_at_the_sources_size(context, caplog):
    levels = MARKED * np.uint8(255)
    erased = np.dstack([PHOTO, 255 - levels])
    [first, *others] = (
        context.generate(CAT, init_image=PHOTO, mask_image=mask)[0].to_numpy()
        for mask in (levels, MARKED.astype(int), erased, encoded(erased, "PNG"))
    )
    changed = (first != PHOTO).any(axis=2)
    assert changed[MARKED].mean() > 0.9 and not changed[~MARKED].any()
    assert all(np.array_equal(other, first) for other in others) and not caplog.text
    strokes = np.dstack([levels] * 4)
    context.generate(CAT, init_image=PHOTO, mask_image=strokes)
    assert "what is transparent is redrawn" in caplog.text


def test_the_masks_area_alone_can_be_drawn_at_the_models_size(context):
    def drawn(source):
        request = {"mask_image": MARKED, "padding_mask_crop": 4, "width": 64, "height": 64}
        return context.generate(CAT, init_image=source, **request)[0].to_numpy()

    result, other = drawn(PHOTO), PHOTO.copy()
    assert np.array_equal((result != PHOTO).any(axis=2) & ~MARKED, np.zeros_like(MARKED))
    other[:, :50] = 0
    assert np.array_equal(drawn(other)[MARKED], result[MARKED])
    assert (result != PHOTO).any(axis=2)[MARKED].mean() > 0.9
    with pytest.raises(inferna.InvalidArgumentError, match="padding_mask_crop"):
        context.generate(CAT, padding_mask_crop=4)


def test_only_what_is_plainly_a_weight_is_one(context):
    def drawn(prompt):
        image = context.generate(prompt, width=64, height=64, sample_steps=1)[0]
        assert image.parameters.startswith(prompt)
        return image.to_numpy().tobytes()

    assert drawn("a (cat:1.0)") == drawn("a cat") != drawn("a (cat:1.5)")
    assert drawn("a cat (at 10:30)") == drawn(r"a cat \(at 10:30\)") != drawn("a cat (at 10:45)")
    assert drawn("a cat (v:.)") != drawn("a cat")


def test_numbers_that_overflow_are_an_error(context, tmp_path):
    style = diffusion.lora(tmp_path / "style.safetensors")
    with pytest.raises(inferna.EngineError, match=r"blank.*LoRA"):
        context.generate(CAT, width=64, height=64, lora={style: 1e30})


def test_a_video_leaves_no_older_frames_in_its_folder(tmp_path):
    (tmp_path / "frame-notes.png").touch()
    for count in (5, 2):
        sd.SDVideo([PHOTO] * count).save(tmp_path)
    assert sorted(os.listdir(tmp_path)) == ["frame-0000.png", "frame-0001.png", "frame-notes.png"]  # noqa: PTH208
