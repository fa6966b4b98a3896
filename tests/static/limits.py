"""Holds each figure in the manual's tables of limits against the constant named after it."""
import re
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
# Sizes in bytes, and times in milliseconds.
UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "s": 1000, "minute": 60000, "minutes": 60000,
         "hour": 3600000, "days": 86400000}
SUFFIXES = {"_S": 1000, "_SECONDS_MAX": 1000, "_MINUTES": 60000}
FIGURE = re.compile(r"(\d+(?:,\d{3})*) ?(\w*)(?:<!-- (\S+):(\w+)(.*?) -->)?")
SOURCES = [path for top in ("lib", "src", "entrypoint", "gate")
           for path in (CHECKOUT / top).rglob("*.[ch]")]


def in_code(file, name, adjustment):
    """The value of each constant of that name, in the files whose paths end so."""
    scale = next((factor for suffix, factor in SUFFIXES.items() if name.endswith(suffix)), 1)
    return [eval(f"({expression}){adjustment}") * scale
            for path in SOURCES if path.match(file)
            for expression in re.findall(rf"\b{name} = (\d[\d *<]*)", path.read_text())]


def mistakes(page, heading):
    """From that heading to the end of the page."""
    lines = page.read_text().splitlines()
    start = lines.index(heading)
    for number, line in enumerate(lines[start:], start + 1):
        cells = line.split("|")
        # Elsewhere a figure needs no constant, as an HTTP status does not.
        for column, cell in enumerate(cells):
            for figure, unit, file, name, adjustment in FIGURE.findall(cell):
                if not name and column != 2:
                    continue
                found = in_code(file, name, adjustment) if name else []
                if not found or found != [int(figure.replace(",", "")) * UNITS[unit]]:
                    yield f"{page}:{number}: says {figure} {unit}, and the code has {found}"


if __name__ == "__main__":
    sys.exit("\n".join([*mistakes(CHECKOUT / "docs/reference.md", "## Limits"),
                        *mistakes(CHECKOUT / "docs/dev/limits.md", "# Limits")]) or None)
