"""`nvidia-smi nvlink` with --status or --errorcounters, and `nvidia-smi topo -m`."""

import re

from provisioning.drivers.parsers.spelling import NUMBER, first_line, plain
from provisioning.model.readings.gpus import NvLinks, Topology


def parse_links(text: str) -> tuple[NvLinks, ...]:
    """A GPU that has no NVLink prints nothing."""
    pieces = re.split(r"^ *(GPU \d{1,3}): .*", text, flags=re.MULTILINE)
    if len(pieces) == 1 and text.strip():
        raise ValueError("it names no GPU")
    return tuple(_links(gpu, body) for gpu, body in zip(pieces[1::2], pieces[2::2], strict=True))


def _links(gpu: str, body: str) -> NvLinks:
    speeds = re.findall(rf"Link (\d{{1,3}}): (?:({NUMBER}) GB/s|<inactive>)", body)
    errors = re.findall(r"(Link \d{1,3}): ([A-Za-z ]{1,40}[Ee]rrors): (\d{1,20})", body)
    all_inactive = re.search("all links are inactive", body, re.IGNORECASE) is not None
    return NvLinks(
        gpu,
        {int(link): float(speed or 0) for link, speed in speeds},
        {f"{link} {kind.lower()}": int(count) for link, kind, count in errors},
        all_inactive,
        None if all_inactive else first_line("Unable to|Unknown Error|GPU is lost", body),
    )


def parse_topology(text: str) -> Topology:
    rows = [line.split() for line in plain(text).splitlines() if re.match(r"\s*GPU\d{1,3}\s", line)]
    header = next((row for row in rows if "X" not in row), [])
    gpus = [name for name in header if re.fullmatch(r"GPU\d+", name)]
    cells = {row[0]: dict(zip(gpus, row[1:], strict=False)) for row in rows if row is not header}
    if not gpus or any(len(cells.get(name, ())) < len(set(gpus)) for name in gpus):
        raise ValueError("the matrix is not whole")
    return {name: {other: cell for other, cell in cells[name].items() if other != name} for name in gpus}
