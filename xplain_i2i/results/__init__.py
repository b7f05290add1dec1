"""Explanations as plain data that saves and draws itself."""

from xplain_i2i.results.abele import AbeleExplanation
from xplain_i2i.results.counterfactual import Counterfactual, Sweep
from xplain_i2i.results.explanation import Explanation, Failure
from xplain_i2i.results.rules import Rule
from xplain_i2i.results.translation import TranslationExplanation

__all__ = ["AbeleExplanation", "Counterfactual", "Explanation", "Failure", "Rule", "Sweep", "TranslationExplanation"]
