"""A small data set that needs no file: printed digits, turned, shifted and made noisy."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from oarlock.dataset._images import CLASSES, SIDE, Dataset, Split

NAME = "built-in generated digits (not Fashion-MNIST)"


def _glyph(digit: int, size: int) -> Image.Image:
    image = Image.new("L", (SIDE, SIDE))
    font = ImageFont.load_default(size)
    ImageDraw.Draw(image).text((SIDE / 2, SIDE / 2), str(digit), 255, font, anchor="mm")
    return image


def _split(count: int, random: np.random.Generator) -> Split:
    glyphs = [[_glyph(digit, size) for size in range(18, 27, 2)] for digit in range(CLASSES)]
    labels = random.permutation(np.arange(count) % CLASSES).astype(np.uint8)
    images = random.normal(0, 25, (count, SIDE, SIDE))
    for image, label in zip(images, labels):
        glyph = glyphs[label][random.integers(len(glyphs[label]))]
        right, down = random.uniform(-3, 3, 2)
        moved = glyph.rotate(
            random.uniform(-20, 20), Image.Resampling.BILINEAR, translate=(right, down)
        )
        image += np.asarray(moved) * random.uniform(0.6, 1)
    return Split(images.clip(0, 255).astype(np.uint8), labels)


def generate() -> Dataset:
    random = np.random.default_rng(0)
    return Dataset(NAME, _split(4096, random), _split(1000, random))
