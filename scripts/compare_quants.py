#!/usr/bin/env python3
"""Check that quantizing and dequantizing give the bits that the `gguf` package gives.

cargo build -p anywarp-ops --example convert_weights
scripts/compare_quants.py target/debug/examples/convert_weights DEVICE...
"""

import argparse
import importlib
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

# By name, so that type checking needs neither.
gguf = importlib.import_module("gguf")
numpy = importlib.import_module("numpy")

FORMATS = [
    "F32",
    "F16",
    "BF16",
    "Q4_0",
    "Q4_1",
    "Q5_0",
    "Q5_1",
    "Q8_0",
    "Q4_K",
    "Q5_K",
    "Q6_K",
]
ROWS, COLUMNS = 67, 768


def convert(
    program: str, device: str, action: str, name: str, data: Any, dtype: str
) -> Any:
    command = [program, device, action, name, str(ROWS), str(COLUMNS)]
    output = subprocess.run(
        command, input=data.tobytes(), stdout=subprocess.PIPE, check=True
    ).stdout
    return numpy.frombuffer(output, dtype).reshape(ROWS, -1)


def differences(program: str, device: str) -> Iterator[tuple[str, int]]:
    random = numpy.random.default_rng(1)
    for name in FORMATS:
        kind = gguf.GGMLQuantizationType[name]
        # Any bytes, so that some scales are subnormal, infinite or NaN.
        blocks = random.integers(
            0, 256, gguf.quant_shape_to_byte_shape((ROWS, COLUMNS), kind), "uint8"
        )
        with numpy.errstate(invalid="ignore"):
            expected = gguf.dequantize(blocks, kind)
        for action in ["dequantize", "dequantize-in-place"]:
            found = convert(program, device, action, name, blocks, "float32")
            # Which NaN arithmetic gives is each processor's own choice.
            same = (found.view("uint32") == expected.view("uint32")) | (
                numpy.isnan(found) & numpy.isnan(expected)
            )
            yield f"{action} {name}", int((~same).sum())

    values = (
        random.standard_normal((ROWS, COLUMNS)) * numpy.logspace(-9, 4, ROWS)[:, None]
    )
    # Coarse values make levels that tie, and greatest magnitudes that come twice.
    values[::4] = random.integers(-16, 17, values[::4].shape) / 4
    values[::8, ::32] = 63.5
    values[1, :64] = 0
    values = values.astype("float32")
    for name in ["Q4_0", "Q8_0"]:
        expected = gguf.quantize(values, gguf.GGMLQuantizationType[name])
        yield (
            f"quantize {name}",
            int(
                (
                    convert(program, device, "quantize", name, values, "uint8")
                    != expected
                ).sum()
            ),
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program", help="the convert_weights example")
    parser.add_argument("devices", nargs="+")
    arguments = parser.parse_args()
    failed = False
    for device in arguments.devices:
        counts = dict(differences(arguments.program, device))
        for what, count in counts.items():
            if count:
                print(f"{device}: {what}: {count} elements differ")
                failed = True
        print(
            f"{device}: {list(counts.values()).count(0)} of {len(counts)} conversions are exact"
        )
    sys.exit(failed)


if __name__ == "__main__":
    main()
