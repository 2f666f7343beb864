#!/usr/bin/env python3
"""Draws docs/charts from the tables of docs/performance.md, so that each figure is written once.

A chart shows the first table below its image. The overview gathers rows of the others.
"""

import argparse
import re
import sys
from collections.abc import Callable
from pathlib import Path

from ratio_chart import Bar, Group, draw

DOCS = Path(__file__).resolve().parent.parent / "docs"
NUMBER = r"\d[\d,]*(?:\.\d+)?"


def ratios_in(cell: str) -> list[float]:
    """Reads `1.2`, `0.9 to 1.1`, `79% to 81%`, or the ratio in `317 (0.48x)`."""
    figures = cell.partition("(")[2] or cell
    if not re.fullmatch(rf"{NUMBER}[x%]?( to {NUMBER}[x%]?)?\)?", figures):
        raise ValueError(f"`{cell}` is no figure or range")
    return [float(it.replace(",", "")) / (100 if "%" in cell else 1) for it in re.findall(NUMBER, figures)]


class Table:
    def __init__(self, page: str, chart: str) -> None:
        found = re.search(rf"\(charts/{chart}\.svg\)(?s:.*?)\n((?:\|.*\n)+)", page)
        if not found:
            raise ValueError(f"no table follows the image charts/{chart}.svg")
        lines = re.sub(r"[`*]", "", found[1]).splitlines()
        self.headings, _, *self.rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)

    def cells(self, column: str) -> list[str]:
        if column not in self.headings:
            raise ValueError(f"there is no column `{column}` among {self.headings}")
        return [row[self.headings.index(column)] for row in self.rows]

    def column(self, heading: str, column: str, label: str = "{0}", having: str = "") -> Group:
        """`label` is formatted with a row's cells. Only cells that have the text `having` are drawn."""
        cells = zip(self.rows, self.cells(column), strict=True)
        ends = [(label.format(*row), ratios_in(cell)) for row, cell in cells if cell and having in cell]
        return Group(heading, [Bar(name, min(ratios), max(ratios)) for name, ratios in ends])


def from_times(heading: str, labels: list[str], ours: list[str], theirs: list[str]) -> Group:
    rows = zip(labels, ours, theirs, strict=True)
    ratios = [(label, ratios_in(their)[0] / ratios_in(our)[0]) for label, our, their in rows if their]
    return Group(heading, [Bar(label, ratio, ratio) for label, ratio in ratios])


def thrust(table: Table) -> list[Group]:
    nvcc, *ours = table.rows
    return [from_times(f"{row[0]}, against nvcc", table.headings[1:], row[1:], nvcc[1:]) for row in ours]


def python_calls(table: Table) -> list[Group]:
    calls, ours = table.cells("Call"), table.cells("On our arrays")
    return [from_times(f"Against {it}", calls, ours, table.cells(f"{it} itself")) for it in ("NumPy", "PyTorch")]


def checking(table: Table) -> list[Group]:
    pairs = [row[at : at + 2] for at in range(0, len(table.headings), 2) for row in table.rows]
    names, times = [name for name, _ in pairs], [time for _, time in pairs]
    return [from_times("Checked, against unchecked", names, times, ["1"] * len(pairs))]


CHARTS: dict[str, Callable[[Table], list[Group]]] = {
    "gemm": lambda it: [it.column(f"{dtype}, against cuBLAS", dtype) for dtype in it.headings[1:]],
    "gemm-shapes": lambda it: [it.column("Against cuBLAS", "TFLOP/s")],
    "attention": lambda it: [it.column(f"Against {to}", f"Times {to}") for to in ("cuDNN", "FlashAttention-2")],
    "convolution": lambda it: [it.column("Against cuDNN", "Times cuDNN")],
    "rows": lambda it: [
        *(it.column(f"{on}, against a copy", on) for on in ("cuda", "vulkan")),
        it.column("cuda, against PyTorch", "cuda, times PyTorch"),
    ],
    "portable": lambda it: [it.column(f"{on}, against each row's peer", on) for on in ("cuda", "vulkan")],
    "library-cpu": lambda it: [it.column("Against NumPy and PyTorch", "Times the peer's rate")],
    "pocl": lambda it: [it.column("Against PoCL", "Times faster")],
    "nvcc": lambda it: [it.column("Against nvcc", "Times faster")],
    "shaders": lambda it: [it.column(f"{on.split(',')[0]}, against nvcc", on) for on in it.headings[2:]],
    "thrust": thrust,
    "decode": lambda it: [it.column(f"{on}, against a copy", on, having="%") for on in ("cuda", "vulkan")],
    "llama": lambda it: [it.column(f"{of}, against llama.cpp", of) for of in ("Prompt of 512", "128 steps")],
    "training": lambda it: [it.column("Against PyTorch", "Times faster")],
    "allreduce": lambda it: [it.column("Against Open MPI", "Times MPI's rate", "{0} on {1} ranks")],
    "python": python_calls,
    "checking": checking,
}

# A label, a chart, and a pattern for "heading: label" of the bars whose range it shows.
OVERVIEW = {
    "On NVIDIA's GPU": [
        ("Norms and softmax, against PyTorch", "rows", "PyTorch: .*(Norm|Softmax)"),
        ("Attention, against FlashAttention-2", "attention", "FlashAttention"),
        ("GEMM, against cuBLAS", "gemm", ": [0-9]"),
        ("A training step, against PyTorch", "training", "H200"),
        ("CUDA programs on vulkan, against nvcc", "shaders", "Vulkan.*mean"),
        ("CUDA programs on cuda, against nvcc", "nvcc", "mean"),
        ("Attention, against cuDNN", "attention", "cuDNN"),
        ("CUDA programs on wgpu, against nvcc", "shaders", "WebGPU.*mean"),
        ("Conv2D, against cuDNN", "convolution", ""),
        ("Thrust, against nvcc", "thrust", ""),
        ("GEMM, attention and Conv2D on vulkan", "portable", "vulkan"),
    ],
    "On CPUs": [
        ("CUDA programs, against PoCL", "pocl", "mean"),
        ("A language model, against llama.cpp", "llama", ""),
        ("A training step, against PyTorch", "training", ": (?!.*H200)"),
        ("Attention, against PyTorch", "library-cpu", "Attention"),
        ("Norms and softmax, against PyTorch", "library-cpu", "Norm|Softmax"),
        ("GEMM, against NumPy", "library-cpu", "GEMM"),
        ("Conv2D and pooling, against PyTorch", "library-cpu", "Conv2D|pooling"),
        ("Allreduce, against Open MPI", "allreduce", ""),
        ("A 4×4 call from Python, against NumPy", "python", "NumPy"),
    ],
}


def span(label: str, groups: list[Group], pattern: str) -> Bar:
    bars = [bar for group in groups for bar in group.bars if re.search(pattern, f"{group.heading}: {bar.label}")]
    if not bars:
        raise ValueError(f"no row is left for the overview's `{label}`")
    return Bar(label, min(bar.low for bar in bars), max(bar.high for bar in bars))


def charts_of(page: str) -> dict[str, str]:
    charts = {name: read(Table(page, name)) for name, read in CHARTS.items()}
    charts["overview"] = [
        Group(heading, [span(label, charts[chart], pattern) for label, chart, pattern in rows])
        for heading, rows in OVERVIEW.items()
    ]
    if unknown := set(re.findall(r"\(charts/(.*?)\.svg\)", page)) - set(charts):
        raise ValueError(f"scripts/draw_charts.py has no chart named {', '.join(sorted(unknown))}")
    return {name: draw(groups) for name, groups in charts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a chart is out of date")
    is_check, folder = parser.parse_args().check, DOCS / "charts"
    try:
        wanted = charts_of((DOCS / "performance.md").read_text(encoding="utf-8"))
    except ValueError as error:
        sys.exit(f"error: docs/performance.md: {error}")
    present = {path.stem: path.read_text(encoding="utf-8") for path in folder.glob("*.svg")}
    stale = sorted(name for name in wanted | present if wanted.get(name) != present.get(name))
    if is_check and stale:
        sys.exit(f"error: these charts are out of date, so run scripts/draw_charts.py: {', '.join(stale)}")
    for name in stale:
        if name in wanted:
            (folder / f"{name}.svg").write_text(wanted[name], encoding="utf-8")
        else:
            (folder / f"{name}.svg").unlink()


if __name__ == "__main__":
    main()
