#!/usr/bin/env python3
"""Measure start-up time, launch cost, and how compilation scales with a kernel's size.

    scripts/measure_overheads.py target/release/anywarp
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CORPUS = ROOT / "tests/corpus/programs"

EMPTY_LAUNCHES = r"""
#include <chrono>
#include <cstdio>
__global__ void empty() {}
int main() {
    const int launches = 100000;
    for (int blocks : {1, 64}) {
        empty<<<blocks, 256>>>();
        cudaDeviceSynchronize();
        auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < launches; i++) {
            empty<<<blocks, 256>>>();
            cudaDeviceSynchronize();
        }
        std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
        printf("empty launch and wait, %d x 256 threads: %.2f us\n", blocks, took.count() / launches);
    }
    return cudaGetLastError();
}
"""

# A divergent loop, a branch, a math function, shared memory and barriers.
STEP = """
    for (int k = t % {a}; k < n; k += {b}) x = x * 0.{a}f + in[k + {index}];
    if (x > {b}.0f) x = expf(-x); else out[t + {index}] = x;
    tile[t] = x;
    __syncthreads();
    x += tile[(t + {b}) % 256];
    __syncthreads();
"""


def timed(command: list[str | Path], env: dict[str, str] | None = None) -> tuple[float, float]:
    """Returns the seconds that the command takes, and the megabytes of its largest process."""
    start = time.perf_counter()
    child = subprocess.Popen(command, env=os.environ | (env or {}), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))


def largest_kernel(anywarp: str, source: Path, scratch: Path) -> int:
    """Counts PTX instructions."""
    ptx = scratch / "kernel.ptx"
    subprocess.run([anywarp, "cc", "-ptx", source, "-o", ptx], check=True)
    bodies = re.split(r"\.entry|\.func", ptx.read_text())
    return max(len(re.findall(r"^\s+[@a-z].*;", body, re.MULTILINE)) for body in bodies)


def start_up(anywarp: str, scratch: Path) -> None:
    def run(home: int) -> float:
        env = {f"ANYWARP_{kind}_DIR": str(scratch / f"{kind}{home}") for kind in ("CACHE", "DATA")}
        return timed([anywarp, "run", CORPUS / "vector_add.cu", "--device", "cpu"], env)[0]

    for name in ("cold", "unchanged"):
        print(f"anywarp run vector_add.cu, {name}: {statistics.median(map(run, range(5))):.3f} s", flush=True)


def launches(anywarp: str, scratch: Path) -> None:
    source = scratch / "empty.cu"
    source.write_text(EMPTY_LAUNCHES)
    subprocess.run([anywarp, "run", source, "--device", "cpu"], check=True)


def scaling(anywarp: str, scratch: Path) -> None:
    source = scratch / "grown.cu"

    def grow(steps: int) -> int:
        body = "".join(STEP.format(a=3 + index % 7, b=5 + index % 11, index=index) for index in range(steps))
        source.write_text(
            "__global__ void grown(float* out, const float* in, int n) {\n"
            "    __shared__ float tile[256];\n    int t = threadIdx.x;\n    float x = in[t];\n"
            f"{body}    out[t] = x;\n}}\n"
        )
        return largest_kernel(anywarp, source, scratch)

    programs = sorted(CORPUS.glob("*.cu"))
    size, name = max((largest_kernel(anywarp, path, scratch), path.name) for path in programs)
    print(f"the corpus's largest kernel, in {name}: {size} PTX instructions")
    per_step = grow(20) / 20
    for factor in (1, 2, 5, 10):
        instructions = grow(int(factor * size / per_step) + 1)
        seconds, megabytes = timed([anywarp, "cc", "-c", source, "-o", scratch / "grown.o"])
        print(f"compiling {instructions} instructions: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        for measure in (start_up, launches, scaling):
            measure(sys.argv[1], Path(scratch))


if __name__ == "__main__":
    main()
