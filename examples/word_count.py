"""Count a file's words and bytes with soac: show a GPU kernel, check the answers, and race NumPy.

Usage: python examples/word_count.py [FILE]. The default file is the source of Python's own `argparse`.
"""

import argparse
import sys
import timeit
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import soac

RACE_BYTES = 2**25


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


def count_words_in_numpy(text: Any) -> Any:
    space = (text == ord(" ")) | (text - np.uint8(ord("\t")) <= ord("\r") - ord("\t"))
    return np.count_nonzero(space[:-1] > space[1:]) + np.count_nonzero(~space[:1])


def race(text: Any) -> None:
    """Time each count on many copies of the text: the best of five calls, after one that is checked."""
    text = np.resize(text, RACE_BYTES)
    on_device = soac.to_device(text)
    print(f"\nOn {on_device.device}, with the text repeated to {len(text):,} bytes:")
    jobs = ("words", count_words, count_words_in_numpy), ("bytes", count_bytes, partial(np.bincount, minlength=256))
    for name, ours, numpys in jobs:
        calls = lambda f=ours: np.asarray(f(on_device)), partial(numpys, text)
        if not np.array_equal(calls[0](), calls[1]()):
            sys.exit("The answers differ from NumPy's.")
        fast, slow = (1000 * min(timeit.repeat(call, number=1, repeat=5)) for call in calls)
        print(f"  {name}: soac {fast:6.1f} ms, NumPy {slow:6.1f} ms, {slow / fast:4.1f} times the speed")


def main() -> None:
    parser = argparse.ArgumentParser(description="Count a file's words and bytes with soac.")
    parser.add_argument("file", nargs="?", type=argparse.FileType("rb"), default=argparse.__file__)
    with parser.parse_args().file as file:
        name, data = Path(file.name).name, file.read()
    text = np.frombuffer(data, np.uint8)

    print("The histogram's kernels for a GPU, as Numba CUDA:\n")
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
    race(text)


if __name__ == "__main__":
    main()
