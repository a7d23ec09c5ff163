"""Convert rotated rectangles to axis-aligned boxes."""

import math


def compute_rotated_bounds(
    x: float, y: float, width: float, height: float, degrees: float, *, pivot_share: float
) -> tuple[float, float, float, float]:
    """Return the bounding box (x1, y1, x2, y2) of a rectangle after a clockwise rotation by `degrees`.

    `pivot_share` locates the pivot on the diagonal: 0 is the top left corner (x, y), and 0.5 is the centre.
    """
    if not degrees:
        pivot_share = 0  # avoids a rounding error in the corners
    cosine = math.cos(math.radians(degrees))
    sine = math.sin(math.radians(degrees))
    shares = (-pivot_share, 1 - pivot_share)
    offsets = [(width * x_share, height * y_share) for x_share in shares for y_share in shares]
    x_values = [x + width * pivot_share + dx * cosine - dy * sine for dx, dy in offsets]
    y_values = [y + height * pivot_share + dx * sine + dy * cosine for dx, dy in offsets]
    return min(x_values), min(y_values), max(x_values), max(y_values)
