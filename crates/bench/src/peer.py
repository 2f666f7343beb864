"""Times a NumPy or PyTorch call for `anywarp bench`. Each line of JSON in gets one line out."""

from __future__ import annotations

import importlib
import json
import math
import os
import sys
import time
from collections.abc import Callable
from typing import Any

DEVICE = sys.argv[1]
TYPES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64", "i8": "int8", "i32": "int32"}


def numpy_array(numpy: Any, dtype: str, shape: list[int], strides: list[int]) -> Any:
    values = numpy.resize(numpy.random.default_rng(0).uniform(-1, 1, 65521).astype(dtype), math.prod(shape))
    return numpy.lib.stride_tricks.as_strided(values, shape, [stride * values.itemsize for stride in strides])


def torch_tensor(torch: Any, dtype: str, shape: list[int], strides: list[int]) -> Any:
    scale = 100 if dtype.startswith("int") else 1
    values = torch.empty(math.prod(shape), device=DEVICE).uniform_(-scale, scale)
    return values.to(getattr(torch, dtype)).as_strided(shape, strides)


class Call:
    def __init__(self, case: dict[str, str], tensors: list[dict[str, Any]]) -> None:
        library = importlib.import_module(case["library"])
        names: dict[str, Any] = {case["library"]: library}
        self.name = f"{case['library']} {library.__version__}"
        self.wait: Callable[[], None] = lambda: None
        make: Callable[[Any, str, list[int], list[int]], Any] = numpy_array
        if case["library"] == "torch":
            make, names["F"] = torch_tensor, library.nn.functional
            library.backends.cudnn.benchmark = True
            library.backends.cudnn.allow_tf32 = False
            if DEVICE != "cpu":
                self.wait = getattr(library, DEVICE).synchronize
        for tensor in tensors:
            names[tensor["name"]] = make(library, TYPES[tensor["dtype"]], tensor["shape"], tensor["strides"])
        exec(case["setup"], names)
        self.run: Callable[[], object] = eval("lambda: " + case["call"], names)
        self.batch(1)

    def batch(self, calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            self.run()
        self.wait()
        return (time.perf_counter() - start) / calls

    def seconds_per_call(self, warm_up: float, batch: float, total: float) -> list[float]:
        start, calls = time.perf_counter(), 1
        while time.perf_counter() - start < warm_up:
            calls = math.ceil(batch / max(self.batch(calls), 1e-8))
        start, times = time.perf_counter(), [self.batch(calls)]
        while time.perf_counter() - start < total:
            times.append(self.batch(calls))
        return times


def wait_until_idle() -> None:
    """A library's threads spin for a while after their work, and would slow the other side."""
    for _ in range(50):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def main() -> None:
    # What the libraries print must not mix with the answers.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        request = json.loads(line)
        answer: object
        if "case" in request:
            try:
                call = Call(request["case"], request["tensors"])
                answer = {"name": call.name}
            except Exception as error:
                answer = {"excuse": f"{type(error).__name__}: {error}".splitlines()[0]}
        else:
            answer = call.seconds_per_call(**request["plan"])
        wait_until_idle()
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
