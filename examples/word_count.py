"""Count a file's words and bytes with soac, show a kernel, and check the answers against plain Python.

Usage: python examples/word_count.py [FILE]. The default file is the source of Python's own `argparse`.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

import soac


def is_space(byte: Any) -> Any:
    return byte == ord(" ") or ord("\t") <= byte <= ord("\r")


@soac.jit
def count_words(text: Any) -> Any:
    """A word starts wherever a space, or the start of the text, is followed by anything else."""

    def starts_word(i: Any) -> Any:
        return not is_space(text[i]) and (i == 0 or is_space(text[i - 1]))

    return soac.reduce(np.add, 0, soac.tabulate(len(text), starts_word).astype(np.int64))


@soac.jit
def count_bytes(text: Any) -> Any:
    return soac.hist(np.add, 0, 256, text, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description="Count a file's words and bytes with soac.")
    parser.add_argument("file", nargs="?", type=argparse.FileType("rb"), default=argparse.__file__)
    with parser.parse_args().file as file:
        name, data = Path(file.name).name, file.read()
    text = np.frombuffer(data, np.uint8)

    print("The histogram's kernels, as Numba CUDA:\n")
    print(count_bytes.lower(text).source)
    on_device = soac.to_device(text)
    with soac.profile() as profile:
        words, counts = int(count_words(on_device)), np.asarray(count_bytes(on_device))
    print(f"On {on_device.device}:\n{profile}\n")

    commonest = ", ".join(f"{chr(byte)!r} {counts[byte]:,}" for byte in np.argsort(-counts)[:5] if counts[byte])
    print(f"{name} has {len(data):,} bytes and {words:,} words. Its commonest bytes: {commonest}")
    expected = Counter(data)
    if words != len(data.split()) or counts.tolist() != [expected[byte] for byte in range(256)]:
        sys.exit("The answers differ from plain Python's.")
    print("Both answers match plain Python's.")


if __name__ == "__main__":
    main()
