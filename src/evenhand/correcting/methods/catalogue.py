"""The corrections that a comparison or a search tries."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from evenhand.correcting.methods import CORRECTIONS
from evenhand.correcting.methods.prices import PriceCorrection


def every_correction(model: Any) -> Iterator[tuple[str, PriceCorrection]]:
    for method, kind in CORRECTIONS.items():
        if issubclass(kind, PriceCorrection):
            # Wasserstein corrects today's price unless it is given a model; the other methods are built on one.
            takes_model = "model" in {spec.name for spec in fields(kind)} and kind.stance != "solidarity"
            shared: dict[str, Any] = {"model": model} if takes_model else {}
            yield method, kind(**shared)
            for name, options in kind.variants.items():
                yield name, kind(**shared, **options)
