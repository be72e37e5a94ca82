"""text_similarity. The service never said how it splits or smooths, so every score here is approximate."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from types import SimpleNamespace

from workbench.model.graders.kinds import TextSimilarity
from workbench.model.graders.scoring import failed, scored, unfilled
from workbench.model.graders.templates import Scope, Unfilled, fill
from workbench.model.step import Term

# Chinese and Japanese put no spaces between words, so each of their characters is one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(
    rf"[{_UNSPACED}]|[^\s{_UNSPACED}!-/:-@\[-`{{-~\u2010-\u2027\u3001-\u303f\uff01-\uff0f\uff1a-\uff20]+"
)
_PACKAGES = {"fuzzy": "rapidfuzz", "rouge": "rouge-score"}

Measure = Callable[[str, str], float]
"""Of a text and its reference."""


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def measure_of(metric: str) -> Measure:
    """Imports the library that computes it."""
    if metric == "fuzzy_match":
        from rapidfuzz import fuzz, utils

        return lambda text, reference: fuzz.WRatio(text, reference, processor=utils.default_process) / 100
    if metric.startswith("rouge"):
        from rouge_score.rouge_scorer import RougeScorer

        kind = "rouge" + metric[-1].upper()
        # Its own tokeniser drops every letter that is not ASCII.
        scorer = RougeScorer([kind], tokenizer=SimpleNamespace(tokenize=words))
        return lambda text, reference: scorer.score(reference, text)[kind].fmeasure
    from nltk.translate import bleu_score, gleu_score
    from nltk.translate.meteor_score import meteor_score

    def bleu(references: list[list[str]], text: list[str]) -> float:
        smoothing = bleu_score.SmoothingFunction().method1
        return float(bleu_score.sentence_bleu(references, text, smoothing_function=smoothing, auto_reweigh=True))

    function = {"bleu": bleu, "gleu": gleu_score.sentence_gleu, "meteor": meteor_score}[metric]
    return lambda text, reference: function([words(reference)], words(text))


def compare_texts(part: TextSimilarity, scope: Scope) -> Term:
    if part.metric == "cosine":
        advice = "Choose another metric, or write a python grader and add --with sentence-transformers."
        return failed(part.name, f"cosine needs the service's embedding model, so it cannot run here. {advice}")
    try:
        text, reference = fill(part.input, scope), fill(part.reference, scope)
    except Unfilled as lack:
        return unfilled(part, lack)
    try:
        return scored(part, float(measure_of(part.metric)(text, reference)), f"{part.metric}, approximate")
    except ImportError:
        package = _PACKAGES.get(part.metric.partition("_")[0], "nltk")
        advice = f"Add --with {package}, or install it there. pip install 'env-workbench[graders]' brings them all."
        return failed(part.name, f"{part.metric} needs {package}, which {sys.executable} lacks. {advice}")
    except LookupError:
        if part.metric != "meteor":
            raise
        return failed(part.name, f"meteor needs WordNet. Install it: {sys.executable} -m nltk.downloader wordnet")
