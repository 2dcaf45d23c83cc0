"""What the calls had to say, for a reader who cannot act on advice about Python."""

import re

from .._results.tool import Result
from .blocks import Text
from .results import COMPARE, EMBED, PSEUDOTIME, QUALITY, TRENDS, Results

_BESIDE_RESULTS = (COMPARE, PSEUDOTIME, TRENDS)  # the others' notes stand at the top of the page
_IN_WORDS = {
    f"`?{QUALITY}`?": "the quality check",
    f"`?{EMBED}`?": "the embedding",
    r"\badata\.(raw\.X|X|layers\[[^]]*\])": "the matrix",
    "`uns`": "the file",
}
_SENTENCE_END = re.compile(r"(?<=[.!?]) (?=[A-Z`])")
_CODE = re.compile(r"`|\badata\b|\b(uns|obs|obsm)\[|\b(pp|tl|pl)\.\w|\w=\S|(^| )--\w")


def for_reader(note: object) -> str:
    """A note states a fact, and may go on to say what to call. Only the fact stays."""
    text = str(note)
    for code, words in _IN_WORDS.items():
        text = re.sub(code, words, text)
    fact, *rest = _SENTENCE_END.split(text)
    return " ".join([fact.replace("`", ""), *(more for more in rest if not _CODE.search(more))])


def notes(result: Result) -> list[Text]:
    return [Text(for_reader(note), "note") for note in result.params.get("notes", ())]


def top_notes(found: Results) -> list[str]:
    """Without repeats."""
    said = (note.text for r in found if r.tool not in _BESIDE_RESULTS for note in notes(r))
    return list(dict.fromkeys(said))
