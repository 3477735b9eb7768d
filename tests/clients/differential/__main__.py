"""Compares Seawall with Redis on random commands, and lists each distinct mismatch once."""

import argparse
import sys
from collections import Counter

from differential.families import FAMILIES
from differential.setups import SETUPS


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m differential", description=__doc__)
    parser.add_argument("families", nargs="*", help=f"any of {', '.join(FAMILIES)} (default: all)")
    parser.add_argument("--setup", choices=SETUPS, default="standalone")
    parser.add_argument("--seed", type=int, default=0, help="the first seed; even ones use RESP2, odd RESP3")
    parser.add_argument("--seeds", type=int, default=4, help="how many seeds to run")
    parser.add_argument("--steps", type=int, default=2000, help="rules drawn for each seed")
    options = parser.parse_args()
    if unknown := set(options.families) - set(FAMILIES):
        parser.error(f"no such family: {', '.join(sorted(unknown))}")

    kinds: Counter[object] = Counter()
    with SETUPS[options.setup]() as servers:
        for seed in range(options.seed, options.seed + options.seeds):
            for mismatch in servers.mismatches(seed, options.families or servers.families(), options.steps):
                kinds[mismatch.kind()] += 1
                if kinds[mismatch.kind()] == 1:
                    print(f"seed {seed}: {mismatch}\n", flush=True)
    print(f"{kinds.total()} mismatches, {len(kinds)} distinct")
    return 1 if kinds else 0


sys.exit(main())
