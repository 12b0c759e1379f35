"""A report as it goes to people who have never seen the command line.

Notes name the option to give, as the terminal and the JSON should. Here such advice is left out, and an option that is
part of a statement is put in words. So any note may reach a report, an error's message among them.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from evenhand.documents.blocks import Block, Bullets, Chart, Document, Grid, Paragraph, Verbatim
from evenhand.documents.words import Words
from evenhand.wording import capital

_MEANINGS = {
    "--accountable": "a list of the factors for which people are held responsible",
    "--adjust": "a forced adjustment",
    "--adverse": "the insurer",
    "--all": "a full comparison",
    "--blind": "a blind correction",
    "--chance-checked": "the stated chance of a check",
    "--class": "a list of classes",
    "--claims": "a file of claims",
    "--control": "a control",
    "--cross-fit": "a prediction made here",
    "--decision or --threshold": "a decision",
    "--decision, --threshold or --top-k": "a decision",
    "--factor": "a rating factor",
    "--fixed": "the relativities that are fixed",
    "--id none": "the insurer",
    "--least-people 1": "a correction with no floor on the size of a cell",
    "--max-decrease": "the cap on a fall in price",
    "--max-increase": "the cap on a rise in price",
    "--max-move": "the limit on how far a relativity may move",
    "--missing drop": "leaving out rows with a missing value",
    "--monotonic": "the order that relativities must keep",
    "--outcome": "an outcome",
    "--permitted": "the insurer",
    "--protected": "a protected attribute",
    "--protected-share": "a share for each group",
    "--rounds": "a set number of rounds",
    "--surname": "a surname",
    "`quote --unseen average`": "a quote that accepts such levels",
    "--top-k": "a quota of",
}
"""Any other option is "the" and its own words."""
_OPTION = re.compile(
    r"(?P<determiner>\b(?:[Aa]n?|[Tt]he|[Nn]o|its|each|any) )?(?<![\w-])"
    rf"(?P<option>(?:{'|'.join(sorted(_MEANINGS, key=len, reverse=True))}|--[a-z]+(?:-[a-z]+)*)(?![\w-]))"
)
_ADVICE = re.compile(r"(?i)(^|^or |, |, or )(add|change|choose|correct|give|keep|leave|mend|name|widen) ")


def for_readers(document: Document) -> Document:
    """The same report without the names of options, and with words for the columns that its notes name."""
    say = partial(_plain, words=document.words)
    sections = [
        each if each.is_record else replace(each, blocks=list(_blocks(each.blocks, say))) for each in document.sections
    ]
    return replace(
        document,
        headline=say(document.headline),
        points=_texts(document.points, say),
        overview=document.overview and _grid(document.overview, say),
        caveats=_texts(document.caveats, say),
        sections=sections,
    )


def _blocks(blocks: Iterable[Block], say: Callable[[str], str]) -> Iterator[Block]:
    for block in blocks:
        match block:
            case Paragraph():
                yield from (replace(block, text=text) for text in _texts([block.text], say))
            case Bullets():
                yield replace(block, items=_texts(block.items, say))
            case Grid():
                yield _grid(block, say)
            case Chart() if say(block.caption) != block.caption:  # Any other may be drawn already.
                yield replace(block, caption=say(block.caption))
            case _:
                yield block


def _grid(grid: Grid, say: Callable[[str], str]) -> Grid:
    rows = [[say(cell) if isinstance(cell, str) else cell for cell in row] for row in grid.rows]
    return replace(
        grid, caption=say(grid.caption), header=[*map(say, grid.header)], rows=rows, notes=_texts(grid.notes, say)
    )


def _texts(texts: Iterable[str], say: Callable[[str], str]) -> list[str]:
    return [said for text in texts if (said := say(text))]


def _plain(text: str, words: Words) -> str:
    if isinstance(text, Verbatim):
        return text
    if "--" in text:
        sentences = re.split(r"(?<=\.) (?=[A-Z\"-])", text)
        text = " ".join(filter(None, (_sentence(each, words) for each in sentences)))
    return words.respelt(text)


def _sentence(sentence: str, words: Words) -> str:
    def is_ours(found: re.Match[str]) -> bool:
        return not words.is_users(found["option"])

    def meaning(found: re.Match[str]) -> str:
        if not is_ours(found):
            return found[0]
        said = _MEANINGS.get(found["option"]) or f"the {found['option'][2:].replace('-', ' ')}"
        if found["determiner"]:
            said = found["determiner"] + re.sub("^(an?|the) ", "", said)
        return said if found.start() else capital(said)

    if any(map(is_ours, _OPTION.finditer(sentence))) and _ADVICE.search(sentence):
        return ""
    return _OPTION.sub(meaning, sentence)
