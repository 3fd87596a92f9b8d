"""Writes SciPy's answers for the cases that reports/tests/statistics.rs checks.

Usage: statistics_cases.py >reports/tests/scipy.json

SciPy has no Hodges-Lehmann interval, so each is found by inverting its exact test.
"""

import json
import random
import sys
from collections.abc import Callable
from itertools import combinations_with_replacement, pairwise, product
from statistics import median

from scipy import stats


def invert(candidates: list[float], p_value: Callable[[float], float], alpha: float) -> dict[str, object]:
    """The shifts that the test does not reject, which can change only at a candidate."""
    ordered = sorted(candidates)
    is_bounded = p_value(ordered[0] - 1) <= alpha
    kept = [(low, high) for low, high in pairwise(ordered) if p_value((low + high) / 2) > alpha]
    interval = [kept[0][0], kept[-1][1]] if is_bounded else None
    return {"alpha": alpha, "estimate": median(ordered), "interval": interval}


def paired(differences: list[float], alpha: float) -> dict[str, object]:
    def p_value(shift: float) -> float:
        return float(stats.wilcoxon([one - shift for one in differences], method="exact").pvalue)

    averages = [(a + b) / 2 for a, b in combinations_with_replacement(differences, 2)]
    return {"a": differences, **invert(averages, p_value, alpha)}


def unpaired(a: list[float], b: list[float], alpha: float) -> dict[str, object]:
    def p_value(shift: float) -> float:
        return float(stats.mannwhitneyu(a, [one - shift for one in b], method="exact").pvalue)

    return {"a": a, "b": b, **invert([y - x for x, y in product(a, b)], p_value, alpha)}


def counts(a: tuple[int, int], b: tuple[int, int]) -> dict[str, object]:
    table = [[k, n - k] for k, n in (a, b)]
    rate = stats.binomtest(*a).proportion_ci(method="exact")
    return {"a": a, "b": b, "rate": list(rate), "p": stats.fisher_exact(table).pvalue}


def main() -> None:
    generator = random.Random(1)

    def draw(count: int) -> list[float]:
        return [round(generator.lognormvariate(0, 1), 9) for _ in range(count)]

    alphas = (0.05, 0.0125)
    tallies = [((3, 4), (0, 20)), ((0, 100), (5, 100)), ((20, 20), (19, 20)), ((7, 12), (7, 12)), ((1, 1), (0, 1))]
    cases = [
        *(paired(draw(count), alpha) for count in (5, 6, 9, 21) for alpha in alphas),
        *(unpaired(draw(m), draw(n), alpha) for m, n in ((3, 3), (4, 9), (12, 12)) for alpha in alphas),
        *(counts(a, b) for a, b in tallies),
    ]
    sys.stdout.write("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")


if __name__ == "__main__":
    main()
