"""Speed-ups as a bar chart in SVG."""

from collections.abc import Sequence
from html import escape

LEFT, PLOT_WIDTH, TOP, ROW, BAR = 200, 400, 56, 34, 13
SERIES = [("over PyTorch as installed", "#e9c46a"), ("over tuned PyTorch", "#b5651d")]


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{BAR}" fill="{colour}"/>'


def draw_speed_ups(names: Sequence[str], *series: Sequence[float]) -> str:
    scale = PLOT_WIDTH / max(1.0, *(max(ratios) for ratios in series))
    width, height = LEFT + PLOT_WIDTH + 60, TOP + ROW * len(names) + 20
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(LEFT, 18, "Speed of a training step in tallow"),
    ]
    parts += [text(LEFT - 8, TOP + ROW * i + BAR + 4, name, "end") for i, name in enumerate(names)]
    for k, ((title, colour), ratios) in enumerate(zip(SERIES, series, strict=True)):
        parts += [box(LEFT + 200 * k, 28, BAR, colour), text(LEFT + 200 * k + 18, 39, title)]
        for i, ratio in enumerate(ratios):
            y = TOP + ROW * i + BAR * k
            parts.append(box(LEFT, y, ratio * scale, colour))
            parts.append(text(LEFT + ratio * scale + 4, y + 11, f"{ratio:.1f}x"))
    parts.append(f'<path d="M{LEFT + scale:.0f} {TOP - 4}V{height - 20}" stroke="#444"/>')
    parts.append(text(LEFT + scale, height - 6, "PyTorch", "middle"))
    return "\n".join([*parts, "</svg>\n"])
