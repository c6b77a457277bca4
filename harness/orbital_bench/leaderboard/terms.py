"""What the leaderboard's words mean, for a visitor who has read nothing else."""

from collections.abc import Sequence

from orbital_bench.leaderboard.standings import Standings
from orbital_bench.leaderboard.tables import CONSTANT_ANSWER

TERMS = {
    "Threat": "What an attacker may add to a trial. ℓ∞ limits each sample of it, and ℓ2 its whole length.",
    "Attack": "A search, within the threat, for a change that makes the decoder answer wrongly. PGD, APGD "
    "and FAB follow the decoder's gradients.",
    "Clean": "The share of test trials that the decoder gets right with no attack.",
    "Union": "The share that it gets right and that no attack breaks. A stronger attack could lower it.",
    "Certified": "The share for which it is proved that no attack can succeed. The truth lies between this "
    "and the union.",
    CONSTANT_ANSWER: "Always answering each subject's most frequent test class. It reads no EEG, so no "
    "attack moves it. Under the threat, a decoder below it does worse than no decoder.",
    "Parameters, MACs": "The network's weights, and its multiply-adds for one trial.",
    "p": "Of the exact paired Wilcoxon test of the union against the leader's, over subjects. Above 0.05, "
    "the gap may be chance. Holm p, on an entry's page, allows for the number of entries that are tested.",
    "Baseline": "The entry that a board opened with. Every other is tested against it.",
    "Self-reported, verified": "An entry is self-reported until a verifier has run the required attacks on "
    "its checkpoints, which are its trained decoders, and signed the finding.",
    "Lowered": "A challenger or a verifier broke trials that the entry counted, and they no longer count.",
    "Flagged": "The union cannot be trusted, as when a decoder always gives one answer. It is not ranked.",
    "Look-ahead": "How much signal after a decision's window the preprocessing reads. Live, it must be none.",
    "Entries' names": "A model, then a variant of it. In the paper's, Full is unpruned and S25 has 25% of "
    "its width pruned away. Raw is not trained again, clean is trained plainly, and TRADES under attack.",
}
BALANCED = {"Bal.": "Balanced accuracy: the mean over classes, so that a rare class counts as much as any."}
ON_DEVICE = {
    "Instr.": "Instructions that an emulated microcontroller executes, for one decision or for one second of "
    "signal. They are not cycles: a real chip takes longer over some.",
    "RAM, flash": "The working memory with the stack, and the code with its constants.",
    "Hop": "Samples from one decision to the next. A longer hop decides less often, so a second costs less.",
}


def terms_of(boards: Sequence[Standings]) -> dict[str, str]:
    balanced, on_device = any(one.balanced for one in boards), any(one.on_device for one in boards)
    return TERMS | (BALANCED if balanced else {}) | (ON_DEVICE if on_device else {})
