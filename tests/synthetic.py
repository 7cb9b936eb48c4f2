"""Synthetic stand-ins for people's drawings and photos. Each gives an RGB uint8 array."""

from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

FONTS = [
    "DejaVuSans",
    "DejaVuSans-Bold",
    "DejaVuSans-Oblique",
    "DejaVuSerif",
    "STIXGeneral",
    "cmr10",
    "cmss10",
    "cmtt10",
]
STROKES = {  # corners of each digit, on a grid that is 6 wide and 10 high
    0: "3,0 1,1 0,4 0,7 1,9 3,10 5,9 6,6 6,3 5,1 3,0",
    1: "3.5,0 2.5,10",
    2: "0,2 1,0.5 3,0 5,1 5.5,3 4,6 0,10 6.5,10",
    3: "0,1 3,0 5,1 5,3 2,5 5,6 6,8 4,10 2,10 0,9",
    4: "1.5,0 0,6 6.5,6 4.8,6 5,0.5 4.5,10",
    5: "6,0 1,0 0.5,4.5 3,4 5.5,5.5 5.5,8 3,10 0,9",
    6: "5,0 2,2 0,6 0.5,9 3,10 5.5,8.5 5.5,6 3,5 0,7",
    7: "0,0 6,0 2,10",
    8: "3,0 0.7,1 1,3 5,6.5 5.5,8.7 3,10 0.5,8.7 1,6.5 5,3 5.3,1 3,0",
    9: "5.5,1.5 3,0 0.5,1.5 0.5,4 3,5 5.5,3.5 5.5,1.5 4.5,10",
}


def on_paper(mask, rng, photo, ruling=0):
    """Put a mask anywhere on a larger sheet, in any colours. A photo is shaded and noisy.

    `ruling` is 1 for ruled paper, and 2 for squared paper.
    """
    width, height = (int(side * rng.uniform(1.05, 2.5)) for side in mask.size)
    sheet = Image.new("L", (width, height))
    sheet.paste(
        mask, (int(rng.integers(width - mask.width)), int(rng.integers(height - mask.height)))
    )
    cover = np.asarray(sheet) / 255
    paper = rng.uniform(180, 255, 3)
    ink = rng.permutation([rng.uniform(0, 60), rng.uniform(0, 110), rng.uniform(0, 255)])
    if rng.random() < 0.3:
        paper, ink = 255 - paper, 255 - ink
    paper, ink = paper[:, None, None], ink[:, None, None]  # channels first, which is quicker
    y, x = np.ogrid[:height, :width]
    if ruling:
        tilt, spacing = np.radians(rng.uniform(-7, 7)), mask.height * rng.uniform(0.2, 0.6)
        thickness = max(mask.height * rng.uniform(0.008, 0.025), 1)
        directions = [y * np.cos(tilt) + x * np.sin(tilt), x * np.cos(tilt) - y * np.sin(tilt)]
        lines = np.zeros((height, width))
        for across in directions[:ruling]:
            distance = np.abs((across + rng.uniform(0, spacing)) % spacing - spacing / 2)
            lines = np.maximum(lines, (thickness / 2 + 0.5 - distance).clip(0, 1))
        paper = paper + (ink - paper) * rng.uniform(0.2, 0.9) * lines
    pixels = paper * (1 - cover) + ink * cover
    if photo:
        y, x = y / max(height, width), x / max(height, width)
        angle = rng.uniform(0, 2 * np.pi)
        along = np.cos(angle) * (x - x.mean()) + np.sin(angle) * (y - y.mean())
        edge = 1 / (1 + np.exp(-(along - rng.uniform(-0.3, 0.3)) * rng.uniform(10, 80)))
        pixels *= (0.85 + 0.25 * along) * (1 - rng.uniform(0, 0.45) * edge)  # a slope, and a shadow
        pixels += rng.normal(0, rng.uniform(1, 7), (height, width, 3)).transpose(2, 0, 1)
    return np.dstack(tuple(pixels.clip(0, 255).round().astype(np.uint8)))


def enlarged(image, rng, photo):
    side = int(rng.integers(56, 250))
    return on_paper(
        Image.fromarray(image).resize((side, side), Image.Resampling.BICUBIC), rng, photo
    )


def ruled(image, rng, photo, squared=False):
    side = int(rng.integers(100, 250))
    mask = Image.fromarray(image).resize((side, side), Image.Resampling.BICUBIC)
    return on_paper(mask, rng, photo, ruling=2 if squared else 1)


def thin_line(digit, rng, photo):
    corners = np.array([corner.split(",") for corner in STROKES[digit].split()], float)
    corners = (corners + rng.normal(0, 0.15, corners.shape) + 1.5) * rng.uniform(15, 30)
    mask = Image.new("L", tuple(int(side) + 30 for side in corners.max(axis=0)))
    ImageDraw.Draw(mask).line(corners.ravel().tolist(), 255, int(rng.integers(1 + photo, 5)))
    return on_paper(mask, rng, photo)


def typed(digit, rng, photo):
    size = int(rng.integers(60, 250))
    path = Path(matplotlib.get_data_path(), "fonts/ttf", f"{rng.choice(FONTS)}.ttf")
    mask = Image.new("L", (size, size))
    ImageDraw.Draw(mask).text(
        (size / 2, size * 0.87), str(digit), 255, ImageFont.truetype(str(path), size), "ms"
    )
    return on_paper(mask, rng, photo)
