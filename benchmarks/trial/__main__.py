"""Audits books that are drawn at random from mechanisms that combine, and prints the tables of docs/validation.md.

    python -m benchmarks.trial [--books 500] [--first-seed 0] [--jobs 1]
    python -m benchmarks.trial --replay fair 17

Seed r gives one fair book and one wronged book. True gaps come from the generator's expected costs, given each row's
factors. A book meets a stance if every whole-group gap that the stance judges is within a fifth of its tolerance, and
no loss ratio in a price band, age band, product or region with 100 rows a side is past the tolerance. It is wronged
if a whole-group gap is twice the tolerance or more: 1.10 for 1.05. The exit status is 1 if a target is missed.
"""

import argparse
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

import evenhand as eh
from benchmarks.trial.drawing import KINDS, draw_book
from benchmarks.trial.people import GROUPS
from benchmarks.trial.recipes import STANCES
from benchmarks.trial.running import audit, run
from benchmarks.trial.tables import failures, misses, tables


def replay(kind, seed, stances):
    book = draw_book(kind, seed)
    print(f"Recipe: {book.recipe}\nRoles: {book.roles}\n\nTrue ratios")
    for measure, ratios in book.gaps.items():
        print(f"  {measure}:", ", ".join(f"{group} {ratio:.3f}" for group, ratio in zip(GROUPS, ratios, strict=False)))
    for stance in filter(book.standing, stances):
        print(f"\nThe truth under {stance}: {book.standing(stance).lower()}.\n\n{eh.summary(audit(book, stance))}")


def run_all(seeds, jobs):
    kinds, seeds = zip(*((kind, seed) for seed in seeds for kind in KINDS), strict=True)
    if jobs == 1:
        yield from map(run, kinds, seeds)
        return
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1"))
    # A forked process can hang on a lock that one of Polars' threads held.
    with ProcessPoolExecutor(jobs, mp_context=multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(run, kinds, seeds)


def _parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--books", type=int, default=500, help="how many of each kind")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="how many processes")
    parser.add_argument("--replay", nargs=2, metavar=("KIND", "SEED"), help="show one book's truth and summaries")
    parser.add_argument("--stance", choices=STANCES, help="with --replay, the one stance to show")
    given = parser.parse_args(arguments)
    if min(given.books, given.jobs) < 1 or given.first_seed < 0:
        parser.error("--books and --jobs must be 1 or more, and --first-seed 0 or more.")
    if given.replay and not (given.replay[0] in KINDS and given.replay[1].isdecimal()):
        parser.error(f"--replay takes {' or '.join(KINDS)}, and then a seed.")
    return given


def main(arguments=None):
    given = _parse(arguments)
    if given.replay:
        replay(given.replay[0], int(given.replay[1]), [given.stance] if given.stance else STANCES)
        return 0
    runs = []
    for each in run_all(range(given.first_seed, given.first_seed + given.books), given.jobs):
        runs.append(each)
        for line in failures([each]):
            print(f"[{len(runs)} of {2 * given.books}] {line}", file=sys.stderr, flush=True)
    print(*tables(runs), sep="\n\n")
    missed = list(misses(runs))
    for title, lines in (("Failures, each of which --replay shows:", list(failures(runs))), ("Missed:", missed)):
        if lines:
            print(f"\n{title}\n", *(f"- {line}" for line in lines), sep="\n")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
