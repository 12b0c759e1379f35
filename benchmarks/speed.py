"""Times Evenhand beside its peers in one run, and prints the table of docs/performance.md.

    python -m benchmarks.speed [RACE ...]

The exit status is 1 if a target is missed.
"""

import argparse
import sys

from benchmarks.races import RACES


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", metavar="RACE", help=f"any of {', '.join(RACES)}; all by default")
    print("| Job | Evenhand | Beside | Its time | Its time over ours | Target |\n|---|--:|---|--:|--:|--:|")
    missed = False
    for name in parser.parse_args().races or RACES:
        for race in RACES[name]():
            ours, theirs = race.run()
            met = theirs / ours >= race.target
            missed |= not met
            figures = f"{ours:.3g} s | {race.peer} | {theirs:.3g} s | {theirs / ours:.3g} | {race.target:g}"
            print(f"| {race.job} | {figures} |{'' if met else ' MISSED'}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
