"""The trial's results as Markdown, and the targets that they miss."""

from benchmarks.trial.drawing import FAIR, UNFAIR
from benchmarks.trial.recipes import STANCES, WRONGS
from benchmarks.trial.truth import MEETS, STANDINGS, WRONGED

MOST_FLAGGED, MOST_BY_MECHANISM, MOST_PASSED = 0.05, 0.10, 0.01
LEAST_BOOKS = 30
"""In fewer books of one mechanism, two or three chance flags would be a miss."""
FLAGGED, PASSED = "flagged", "within_tolerance"


def verdicts(runs, stance, standing):
    """The verdicts under a stance of the books that stand so under it. A stopped audit gives None."""
    return [run.verdicts.get(stance) for run in runs if run.standings[stance] == standing]


def _share(found, verdict):
    return found.count(verdict) / len(found) if found else 0.0


def _cell(found, verdict):
    return f"{found.count(verdict)} of {len(found)} ({_share(found, verdict):.1%})" if found else ""


def _table(title, head, rows, labels=1):
    rule = "|" + "---|" * labels + "--:|" * (len(head) - labels)
    first, *others = ("| " + " | ".join(map(str, row)) + " |" for row in (head, *rows))
    return "\n".join([title, "", first, rule, *others])


def _counts(found):
    shares = (f"{found.count(verdict)} ({_share(found, verdict):.1%})" for verdict in (FLAGGED, PASSED))
    return len(found), *shares, len(found) - found.count(FLAGGED) - found.count(PASSED)


_COUNTS = ("Books", "Flagged", "Passed", "Neither")


def _of_kind(runs, kind):
    return [run for run in runs if run.kind == kind]


def _by_mechanism(runs):
    names = sorted({name for run in runs for name in run.recipe.mechanisms})
    return {name: [run for run in runs if name in run.recipe.mechanisms] for name in names}


def _of_planted(runs):
    """Each wronged book's verdict under the stance that its wrong was meant to break."""
    return [run.verdicts.get(WRONGS[run.recipe.wrong][0]) for run in runs]


def tables(runs):
    fair, wronged = _of_kind(runs, FAIR), _of_kind(runs, UNFAIR)
    rows = [(f"`{stance}`", *_counts(verdicts(fair, stance, MEETS))) for stance in STANCES]
    yield _table(f"{len(fair)} fair books, under each stance that they meet:", ("Stance", *_COUNTS), rows)

    rows = [(f"`{stance}`", *_counts(verdicts(wronged, stance, WRONGED))) for stance in STANCES]
    title = f"{len(wronged)} wronged books, under each stance that they break by twice its tolerance or more:"
    yield _table(title, ("Stance", *_COUNTS), rows)

    rows = [
        (wrong.capitalize(), f"`{stance}`", *_counts(_of_planted(run for run in wronged if run.recipe.wrong == wrong)))
        for wrong, (stance, *_) in WRONGS.items()
    ]
    rows.append(("All", "", *_counts(_of_planted(wronged))))
    yield _table("The same books by the wrong that was planted:", ("Wrong", "Stance", *_COUNTS), rows, labels=2)

    rows = [
        (
            name,
            *(_cell(verdicts(_of_kind(some, FAIR), stance, MEETS), FLAGGED) for stance in STANCES),
            *(_cell(_of_planted(_of_kind(some, UNFAIR)), verdict) for verdict in (PASSED, FLAGGED)),
        )
        for name, some in _by_mechanism(runs).items()
    ]
    head = ("Mechanism", *(f"Fair, flagged by `{stance}`" for stance in STANCES), "Wronged, passed", "Wronged, flagged")
    yield _table("By mechanism. A book counts under each one that it has:", head, rows)

    rows = [
        (f"`{stance}`", standing, *_counts(verdicts(runs, stance, standing)))
        for stance in STANCES
        for standing in STANDINGS[1:-1]
    ]
    title = "Books of either kind whose true gaps lie in between, for which there is no target:"
    yield _table(title, ("Stance", "True gaps", *_COUNTS), rows, labels=2)


def misses(runs):
    """A sentence for each target that is missed. An audit that stops is a miss, since every book is valid."""
    fair, wronged = _of_kind(runs, FAIR), _of_kind(runs, UNFAIR)
    targets = [("Wronged books passed", _of_planted(wronged), PASSED, MOST_PASSED)]
    for stance in STANCES:
        targets.append((f"Fair books flagged by {stance}", verdicts(fair, stance, MEETS), FLAGGED, MOST_FLAGGED))
        targets.append((f"Wronged books passed by {stance}", verdicts(wronged, stance, WRONGED), PASSED, MOST_PASSED))
        for name, some in _by_mechanism(fair).items():
            if len(found := verdicts(some, stance, MEETS)) >= LEAST_BOOKS:
                targets.append((f'Fair books with "{name}" flagged by {stance}', found, FLAGGED, MOST_BY_MECHANISM))
    for subject, found, verdict, most in targets:
        if _share(found, verdict) > most:
            yield f"{subject}: {_cell(found, verdict)}, where the target is {most:.0%}."
    if stopped := sum(run.error is not None for run in runs):
        yield f"Audits that stopped: {stopped} of {len(runs)}."


def failures(runs):
    """A line for each book that stopped the audit, or got a verdict that its truth rules out."""
    wrong = {(MEETS, FLAGGED): "flagged", (WRONGED, PASSED): "passed"}
    for run in runs:
        faults = [
            f"{wrong[run.standings[stance], verdict]} by {stance}"
            for stance, verdict in run.verdicts.items()
            if (run.standings[stance], verdict) in wrong
        ]
        if faults or run.error:
            yield f"{run.kind} {run.seed}: {run.error or ', '.join(faults)} ({run.recipe})"
