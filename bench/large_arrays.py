"""An elementwise program on more than 2^31 elements, on the simulator. It needs 10 GiB."""

import argparse
import time

import numpy as np

import heddle

COUNT = 2**31 + 48
SOURCE = """func.func @main(%x: tensor<{0}xi8>) -> tensor<{0}xi8> {{
  %y = stablehlo.not %x : tensor<{0}xi8>
  return %y : tensor<{0}xi8>
}}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", nargs="+", default=heddle.targets())
    parser.add_argument("--dynamic", action="store_true", help="leave the size to the call")
    arguments = parser.parse_args()
    # A prime period, so that an index that is off by a power of two reads another value.
    x = np.tile(np.arange(251, dtype=np.uint8), COUNT // 251 + 1)[:COUNT].view(np.int8)
    for target in arguments.targets:
        start = time.process_time()
        y = heddle.compile(SOURCE.format("?" if arguments.dynamic else COUNT), target, "sim")(x)
        y ^= x
        if y.min() != -1 or y.max() != -1:
            raise SystemExit(f"{target}: element {np.argmax(y != -1):,} is wrong")
        seconds = time.process_time() - start
        print(f"{target}: all {COUNT:,} are right, in {seconds:.0f} s", flush=True)
        del y


if __name__ == "__main__":
    main()
