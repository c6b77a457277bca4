"""The report's terms, each explained where the page first uses it."""

import re

TERMS = {
    "Threat": (r"[Tt]hreat\b", "the changes that an attacker may make to a trial."),
    "ℓ∞": ("ℓ∞", "no sample changes by more than this."),
    "ℓ2": ("ℓ2", "the root of the sum of the squared changes is at most this."),
    "Constant answer": (
        "constant answer",
        "always naming the most frequent class. It reads no EEG, so no attack moves it.",
    ),
    "Full": (r"\bFull\b", "a model's baseline, which its other variants are compared with."),
    "Clean": (r"\b[Cc]lean\b", "with no attack."),
    "Union": (
        r"\b[Uu]nion\b",
        "the share of trials that are right when clean and that none of the attacks turns wrong. "
        "A better attack could lower it.",
    ),
    "Certified": (
        r"\b[Cc]ertified\b",
        "the share of trials for which it is proved that no attack can succeed.",
    ),
    "Screening": (
        r"\b[Ss]creen(ing|ed|s)\b",
        "one quick attack on every candidate, normally on validation trials. The choice rests on it.",
    ),
    "Validation trials": ("validation trials", "those held out of training, and apart from the test trials."),
    "Flagged": (
        r"[Ff]lagged\b",
        "a check casts doubt on its figures, as when it always gives one answer or hides its gradients.",
    ),
    "Points": (r"\d points\b", "percentage points."),
    "Seed": (r"\bseeds?\b", "one repeat of the training, with other random draws."),
    "p": (
        r"\bp[ ,]",
        "the chance of so large a difference between subjects' scores if there were none.",
    ),
    "Holm": (r"\bHolm", "a correction that raises each p, to allow for making several tests."),
    "MACs": (r"\bMACs?\b", "the multiply-adds of one pass through the network."),
    "Folded": (
        r"\bfolded (FP|INT|graph)",
        "with linear layers merged, which computes the same in fewer steps.",
    ),
    "Hop": (r"\b[Hh]op\b", "the time from one decision to the next."),
    "Radius": (r"\b[Rr]adius\b", "the size of a change, measured as the threat measures it."),
    "Look-ahead": ("[Ll]ook-ahead", "how much later signal the preprocessing reads. A live device has none."),
    "Operating points": (
        r"[Oo]perating points|\(constraint|constraint point|efficiency point",
        "the paper's three choices among a model's compressed variants. Constraint is the smallest that "
        "screens nearly as well as Full, robustness has the highest union, and efficiency is the cheapest "
        "with nearly Full's union.",
    ),
    "Feasible": (r"\bFeasible\b", "on screening, nearly as accurate and as robust as Full."),
    "Pareto": (r"\bPareto\b", "no other candidate is at once as accurate, as robust and as small."),
    "TRADES": (r"\bTRADES\b", "a way to train against attacks."),
    "QAT": (r"\bQAT\b", "quantisation-aware training, for 8-bit integers."),
    "PGD, APGD, FAB": (r"\b(A?PGD|FAB)\b", "attacks that follow the decoder's gradients."),
    "Margin": (
        r"\bmargin\b",
        "the lead of the right class's logit over the next. Below zero, the answer is wrong.",
    ),
}
"""How each is recognised, and its meaning."""


class Glossary:
    def __init__(self) -> None:
        self._waiting = dict(TERMS)

    def first_used(self, *texts: str) -> dict[str, str]:
        """The meanings of the terms in these texts that no earlier call has given."""
        text = "\n".join(texts)
        found = {term: meaning for term, (sign, meaning) in self._waiting.items() if re.search(sign, text)}
        for term in found:
            del self._waiting[term]
        return found
