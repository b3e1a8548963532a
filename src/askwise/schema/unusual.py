"""Values that are far from what training saw, which most often means a wrong unit or a typing error."""


def plausible_range(least: float, greatest: float, least_margin: float = 0.0) -> tuple[float, float]:
    """The range of training, widened on each side by half its width, or by `least_margin`.

    A quantity that was never negative stays so. One that kept well away from zero stays above a quarter
    of its least value, which catches a unit that makes the numbers smaller.
    """
    width = greatest - least
    margin = max(width / 2 or abs(greatest) / 2, least_margin)
    low = least - margin
    if least >= 0:
        clear_of_zero = least > max(width / 10, least_margin)
        low = max(low, least / 4 if clear_of_zero else 0.0)
    return low, greatest + margin
