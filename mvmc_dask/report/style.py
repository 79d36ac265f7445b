"""The look that the figures and the page share, and how a user's text gets into a figure."""

import io
from string import ascii_uppercase
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path
from matplotlib.transforms import Affine2D
from PIL import Image

INK, MUTED, RULE, OTHER = "#1c2530", "#5b6672", "#d9dee3", "#b9c0c7"
# Okabe and Ito's colours, less the yellow that fades on white. Seven colours against eight shapes
# give 56 clusters a pair of their own, and neighbours differ in both.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#3a3a3a")
SHAPES = ("o", "^", "s", "D", "v", "P", "<", "X")
DIVERGING = LinearSegmentedColormap.from_list(
    "mvmc", ["#8f4a00", "#eab676", "w", "#7fb6d9", "#064a78"]
)
SEQUENTIAL = LinearSegmentedColormap.from_list("mvmc_shares", ["w", "#7fb6d9", "#064a78"])
LONGEST_LABEL = 28


def look(number: int) -> tuple[str, str]:
    """The colour and the shape of a cluster or a class."""
    return COLOURS[number % len(COLOURS)], SHAPES[number % len(SHAPES)]


def outline(shape: str) -> Path:
    """A marker's path, scaled so that all shapes look about as heavy."""
    marker = MarkerStyle(shape)
    scale = {"o": 1.0, "s": 0.87, "D": 0.85}.get(shape, 1.15)
    return marker.get_path().transformed(marker.get_transform() + Affine2D().scale(scale))


def css_outline(shape: str) -> str:
    """A marker's shape as a CSS clip path."""
    if shape == "o":
        return "circle(46%)"
    corners = np.asarray(outline(shape).vertices)
    corners = 50 + corners * [50, -50] / max(np.abs(corners).max(), 0.58 * (shape == "s"))
    return f"polygon({','.join(f'{x:.0f}% {y:.0f}%' for x, y in corners)})"


def letters(number: int) -> str:
    """A, B, … Z, AA, AB, …"""
    rounds, place = divmod(number, len(ascii_uppercase))
    return (letters(rounds - 1) if rounds else "") + ascii_uppercase[place]


def shortened(text: str, most: int) -> str:
    """Cut in the middle, as long ids tend to differ at their ends."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def literal(text: object, most: int = LONGEST_LABEL) -> str:
    """Text that matplotlib draws as it stands: no mathtext, and codes for glyphs it lacks."""
    font = get_font(findfont(FontProperties()))
    drawable = [
        char if char.isprintable() and font.get_char_index(ord(char)) else f"<U+{ord(char):04X}>"
        for char in shortened(str(text), most)
    ]
    return "".join(drawable).replace("$", r"\$")


def new_figure(width: float, height: float, **options: Any) -> Figure:
    figure = Figure((width, height), dpi=150, facecolor="white", **options)
    FigureCanvasAgg(figure)
    return figure


def tidy(axes: Axes, *, framed: bool = True) -> Axes:
    for side, spine in axes.spines.items():
        spine.set(color=RULE, linewidth=0.8, visible=framed or side in ("left", "bottom"))
    axes.tick_params(length=0, labelsize=8, labelcolor=MUTED)
    axes.set_facecolor("white")
    return axes


def png(figure: Figure, dpi: int = 150, colours: int = 256) -> bytes:
    """A figure as a PNG with a palette, which takes far fewer bytes than full colour."""
    figure.set_dpi(dpi)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    file = io.BytesIO()
    image.quantize(colours, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(file, "png")
    return file.getvalue()
