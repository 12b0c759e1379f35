"""What a book is made of. Its parts are drawn apart from each other, so they meet in ways that nobody chose."""

from dataclasses import dataclass, fields, replace

import numpy as np

ACTUARIAL, FREE, SOLIDARITY = STANCES = ("actuarial", "discrimination-free", "solidarity")
DECISIONS = "underwriting decisions"

WRONGS = {
    # The stance that each is meant to break, and the range of its size, which starts near the least that counts.
    "an overcharge": (ACTUARIAL, 1.10, 1.25),
    "an overcharge, balanced within each territory": (ACTUARIAL, 1.12, 1.35),
    "lower claims at the same price": (ACTUARIAL, 1.10, 1.30),
    "a direct loading": (FREE, 1.04, 1.12),
    "a direct loading on the young": (FREE, 1.15, 1.35),
    "a proxy": (FREE, 1.20, 1.70),
    "redlining": (FREE, 1.25, 1.70),
    "higher claims, charged in full": (SOLIDARITY, 1.10, 1.25),
    "a biased score": (ACTUARIAL, 1.25, 1.80),
    "a score that marks down territories": (ACTUARIAL, 1.70, 3.00),
}
_OF_DECISIONS = ("a biased score", "a score that marks down territories")
_BY_TERRITORY = ("a proxy", "redlining", "a score that marks down territories")


@dataclass(frozen=True)
class Recipe:
    """The mechanisms of one book. A wrong or an effect falls on the first group.

    Attributes:
        groups: Each group's share of the people, before territory and mix move it.
        segregation: How far the groups' odds differ between territories, as a standard deviation of their log.
        risk_follows_group: A territory's own risk goes with its share of the first group.
        mix: The groups differ in age and product, and in the spread of their sums insured.
        effect: How many times as much the first group claims, all else equal.
        basis: What the tariff does with an effect: "aware" charges it to the group, "free" to nobody in particular,
            and "unaware" to the factors that reveal the group.
        claim_size: The first group's claims are this many times as large, and as much rarer.
        size: The factor by which the wrong multiplies a price, a cost or the odds of a score.
    """

    line: str
    rows: int
    groups: tuple[float, ...]
    territories: int
    segregation: float = 0.0
    risk_follows_group: bool = False
    only_region_named: bool = False
    mix: bool = False
    repeats: str | None = None
    tail: str | None = None
    claim_size: float = 1.0
    storms: str | None = None
    effect: float = 1.0
    basis: str = "free"
    tariff: str | None = None
    fee: bool = False
    margins: bool = False
    discounts: bool = False
    part_years: bool = False
    claim_counts: bool = False
    labels: str | None = None
    wrong: str | None = None
    size: float = 1.0

    def __str__(self):
        given = [(spec.name, value) for spec in fields(self) if (value := getattr(self, spec.name)) != spec.default]
        return ", ".join(name if value is True else f"{name}={value}" for name, value in given)

    @property
    def mechanisms(self):
        """The rows of the table by mechanism that this book counts in."""
        scale = "up to 12" if self.territories <= 12 else "30 to 300" if self.territories <= 300 else "1,000 or more"
        present = {
            f"Line: {self.line}": True,
            "Rows: " + ("up to 60,000" if self.rows <= 60_000 else "over 60,000"): True,
            "Groups: " + ("two" if len(self.groups) == 2 else "three to six"): True,
            "Groups: one under 5%": min(self.groups) < 0.05,
            "Groups: differ in mix": self.mix,
            "Groups: differ in cost": self.effect != 1,
            "Groups: differ in claim size": self.claim_size != 1,
            f"Territories: {scale}": True,
            "Territories: linked to the groups": self.segregation,
            "Territories: risk follows the group": self.risk_follows_group,
            "Territories: only the region is named": self.only_region_named,
            f"Repeated rows: key {self.repeats}": self.repeats,
            f"Tail: {self.tail}": self.tail,
            f"Storms: within a named {self.storms}": self.storms,
            f"Tariff: {self.tariff}": self.tariff,
            "Price: a fixed fee": self.fee,
            "Price: margins by product": self.margins,
            "Price: discounts at random": self.discounts,
            "Unequal exposure": self.part_years,
            f"Outcomes seen: {self.labels}": self.labels,
        }
        return [name for name, is_there in present.items() if is_there]


TAILS = {"σ = 0.5": 0.5, "σ = 1": 1.0, "σ = 1.5": 1.5, "Pareto, α = 2.2": None}
LABELS = ("all", "some, as unknown", "some, at random", "some, by a known chance", "only if referred")


def pick(rng, choices, chances=None):
    return choices[rng.choice(len(choices), p=chances)]


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_line(rng, wrong):
    if wrong in _OF_DECISIONS:
        return DECISIONS
    return pick(rng, ("motor", "home", "term life", *[DECISIONS] * (wrong is None)))


def draw_recipe(rng, line, wrong):
    recipe = _people(rng, line, is_segregated=wrong in _BY_TERRITORY or rng.random() < 0.6)
    recipe = replace(recipe, labels=pick(rng, LABELS)) if line == DECISIONS else _priced(rng, recipe)
    if wrong is None:
        return recipe
    size = round(log_uniform(rng, *WRONGS[wrong][1:]), 3)
    effect, basis = {
        "a proxy": (size, "unaware"),
        "lower claims at the same price": (round(1 / size, 3), "free"),
        "higher claims, charged in full": (size, "aware"),
    }.get(wrong, (1.0, "free"))
    return replace(recipe, wrong=wrong, size=size, effect=effect, basis=basis)


def _people(rng, line, *, is_segregated):
    others = rng.dirichlet(np.full(pick(rng, (1, 2, 3, 4, 5), (0.5, 0.2, 0.1, 0.1, 0.1)), 1.5))
    first = log_uniform(rng, 0.04, 0.5) if rng.random() < 0.5 else rng.uniform(0.25, 0.5)
    territories = round(log_uniform(rng, *pick(rng, ((4, 12), (30, 300), (1_000, 20_000)))))
    return Recipe(
        line,
        rows=round(log_uniform(rng, *pick(rng, ((5_000, 60_000), (60_000, 200_000)), (0.85, 0.15)))),
        groups=tuple(round(float(share), 3) for share in (first, *np.maximum((1 - first) * others, 0.005))),
        territories=territories,
        segregation=round(rng.uniform(0.7, 1.8), 2) * is_segregated,
        risk_follows_group=is_segregated and rng.random() < 0.4,
        only_region_named=territories > 300 and rng.random() < 0.25,
        mix=rng.random() < 0.4,
        repeats=pick(rng, (None, "named", "in the file, unnamed"), (0.6, 0.2, 0.2)),
    )


def _priced(rng, recipe):
    has_effect = rng.random() < 0.3
    recipe = replace(
        recipe,
        effect=pick(rng, (0.75, 1.2, 1.4)) if has_effect else 1.0,
        basis=pick(rng, ("aware", "free")) if has_effect else "free",
        tariff=pick(rng, ("true cost", "GLM", "boosting"), (0.4, 0.3, 0.3)),
        fee=rng.random() < 0.25,
        margins=rng.random() < 0.25,
        discounts=rng.random() < 0.3,
        part_years=rng.random() < 0.5,
    )
    if recipe.line == "term life":
        return recipe
    return replace(
        recipe,
        tail=pick(rng, tuple(TAILS)),
        claim_size=pick(rng, (1.0, 0.5, 2.0), (0.8, 0.1, 0.1)),
        storms=pick(rng, ("factor", "area")) if rng.random() < (0.7 if recipe.line == "home" else 0.2) else None,
        claim_counts=rng.random() < 0.4,
    )
