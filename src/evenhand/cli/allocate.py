from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

from evenhand.cli.options import NO_READING, RACE, Flag, ReadingOptions, Request
from evenhand.cli.output import DEFAULT_OUTPUT, Output, progress
from evenhand.cli.people_file import KeepNames, people_file


@Parameter(name="*", group=Group("What to share, and how", sort_key=0))
@dataclass(kw_only=True)
class AllocationOptions:
    config: Path | None = None
    """A TOML file of these options."""
    rule: str | None = None
    """egalitarian, prioritarian, sufficiency, desert, opportunity, luck, maximin or utilitarian. By default all."""
    stock: str | None = None
    """The column that says how well off each person is."""
    need: str | None = None
    """In place of --stock: a column in which higher is worse, such as a predicted risk."""
    budget: float | None = None
    """A divisible amount."""
    places: int | None = None
    """In place of --budget: places, one each at most."""
    gain: Annotated[float | str | None, Parameter(metavar="COLUMN|NUMBER")] = None
    """How far a unit raises a stock. By default 1, unless the stock or need is a probability."""
    cap: Annotated[float | str | None, Parameter(metavar="COLUMN|NUMBER")] = None
    """The most that a person may get of a budget."""
    aversion: float | None = None
    """prioritarian: how much more the worse off count. By default 1, the log."""
    enough: float | None = None
    """sufficiency: the line that everyone should reach."""
    worst_first: Flag = None
    """sufficiency: cut the shortfall, and not the number below the line."""
    deserved: str | None = None
    """desert: the column of what each person has earned."""
    qualification: str | None = None
    """opportunity: the column to rank by. By default the stock."""
    fair: Flag = None
    """opportunity: rank people within their protected groups."""
    responsibility: Flag = None
    """Let the rule see each stock as it would be with average accountable factors."""
    existing: str | None = None
    """The column of an allocation made some other way, to judge beside the rules at its own budget."""
    outcome: str | None = None
    """The true value, where the stock or need is a prediction."""
    cross_fit: Flag = None
    """The stock or need is itself the outcome: predict it from the factors, and decide on that."""
    at_least: float | None = None
    """Take the outcome as yes where it is at least this."""
    ceiling: float | None = None
    """The need that counts as a stock of zero."""
    seed: int | None = None
    """For the lottery among equals. By default 0."""
    protected: list[str] | None = None
    """A protected attribute. Repeat for more."""
    factors: Annotated[list[str] | None, Parameter(name="--factor")] = None
    """A circumstance or predictor. Repeat for more."""
    accountable: list[str] | None = None
    """A factor for which people are held responsible. Repeat for more."""
    id: str | None = None
    """The column that identifies each person in the lottery."""
    categorical: list[str] | None = None
    """A column whose numbers are codes. Repeat for more."""
    bands: list[str] | None = None
    """Where to cut a numeric column: age=25,40,60."""
    protected_share: Annotated[list[str] | None, Parameter(group=RACE)] = None
    """A column of a group's probability or area share: Black=p_black. Repeat for more."""
    area: Annotated[str | None, Parameter(group=RACE)] = None
    """The area on which those rest."""
    surname: Annotated[str | None, Parameter(group=RACE)] = None
    """The surname. With --zip-code or --tract, it infers race, to report on. No rule reads it."""
    first_name: Annotated[str | None, Parameter(group=RACE)] = None
    """The first name, which sharpens the inference."""
    zip_code: Annotated[str | None, Parameter(group=RACE)] = None
    """The ZIP code. With --tract, it serves the rows whose tract is not found."""
    tract: Annotated[str | None, Parameter(group=RACE)] = None
    """The census tract, in eleven digits."""
    census: Annotated[Path | None, Parameter(group=RACE)] = None
    """A folder of your own tables of names and areas, in place of those of the 2020 Census."""


NO_OPTIONS = AllocationOptions()


def allocate(
    file: Path,
    /,
    *,
    options: AllocationOptions = NO_OPTIONS,
    keep_names: KeepNames = False,
    reading: ReadingOptions = NO_READING,
    output: Output = DEFAULT_OUTPUT,
) -> int:
    """Share out a budget or some places by a theory of justice, or compare them all.

    Example: `evenhand allocate people.csv --rule prioritarian --stock income --budget 50000 --protected sex`

    Args:
        file: A row for each person.
    """
    from evenhand.allocation.allocate import read_people, share_out

    request = Request.of(file, options, reading)
    with progress(f"Reading {file.name}") as step:
        people = read_people(file, **request.roles)
        step("Sharing out")
        result = share_out(people)
    files = {"allocation.csv": people_file(file, people.book, result, keep_names=keep_names)}
    return output.deliver("allocate", result, files, [request.config])
