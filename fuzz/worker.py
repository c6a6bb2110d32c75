"""Run one target under libFuzzer. The arguments are its name, its corpus folder and libFuzzer's flags."""

import sys
from hashlib import sha1
from pathlib import Path
from random import Random

import atheris

with atheris.instrument_imports(include=["translators"]):
    from fuzz.mutator import Mutator
    from fuzz.targets import TARGETS


def main() -> None:
    target, corpus = TARGETS[sys.argv[1]], Path(sys.argv[2])
    seeds = target.seeds()
    for seed in seeds:
        (corpus / sha1(seed).hexdigest()).write_bytes(seed)  # libFuzzer names its own files in this way.
    mutator = Mutator(seeds, lambda data: atheris.Mutate(data, len(data) + 64))

    def mutate(data: bytes, max_size: int, seed: int) -> bytes:
        mutant = mutator.mutate(data, Random(seed))
        return mutant if len(mutant) <= max_size else data[:max_size]

    atheris.Setup([sys.argv[0], *sys.argv[2:]], target.run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
