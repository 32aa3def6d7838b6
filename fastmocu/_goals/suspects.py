"""The rule that says which labels are listed as likely slips."""

from fastmocu._types import Floats, Mask


def suspected(chances: Floats, n_classes: int) -> Mask:
    """Mark the labels that the other labels make unlikely.

    `chances` holds each label's probability when it is left out of the fit. For numbers
    `n_classes` is 0, and a chance is the label's density as a share of the density's peak.
    """
    # The limit falls faster than 1 / classes, since among many classes a true label is often rare.
    return chances < (0.2 * (2 / max(2, n_classes)) ** 1.5 if n_classes else 0.01)
