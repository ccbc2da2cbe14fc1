"""The figures of one part, and what is derived from them."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from parts import Batch, size_name

FEWEST_BATCHES = 4
"""A distance between the caches counts only if every contestant has this many batches at it."""


@dataclass
class Result:
    """Every batch's figures, by contestant and case. The last contestant is ours."""

    machine: str
    date: str
    versions: str
    rounds: int
    figures: dict[str, dict[str, list[float]]]
    hops: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    """The time of a cache line beside each figure, where that was measured."""

    def add(self, contestant: str, case: str, batch: Batch) -> None:
        """Keeps a batch."""
        value, hop = batch
        self.figures[contestant].setdefault(case, []).append(float(f"{value:.4g}"))
        if hop:
            self.hops.setdefault(contestant, {}).setdefault(case, []).append(hop)

    @property
    def subject(self) -> str:
        """The contestant whose figures are the top of each ratio."""
        return list(self.figures)[-1]

    def cases(self) -> list[str]:
        """Every case that anyone has a figure for, in order."""
        return list(dict.fromkeys(case for mine in self.figures.values() for case in mine))

    def comparable(self, case: str) -> list[dict[str, list[float]]]:
        """The figures at each distance between the caches, the commonest first, or else all."""
        every = {name: mine[case] for name, mine in self.figures.items() if case in mine}
        hops = {name: self.hops.get(name, {}).get(case, []) for name in every}
        steady = [hop for some in hops.values() for hop in some if hop > 0]
        if len(steady) < FEWEST_BATCHES or not all(hops.values()):
            return [every]
        near, *_, far = statistics.quantiles(steady, n=20, method="inclusive")
        if far <= 2 * near:
            return [every]
        between = statistics.geometric_mean([near, far])
        kinds = [
            {
                name: [it for it, hop in zip(every[name], hops[name], strict=True) if low < hop <= high]
                for name in every
            }
            for low, high in ((0, between), (between, 2 * far))
        ]
        kinds = [kind for kind in kinds if min(map(len, kind.values())) >= FEWEST_BATCHES]
        return sorted(kinds, key=lambda kind: -sum(map(len, kind.values()))) or [every]

    def figure(self, contestant: str, case: str) -> float | None:
        """The median at the commonest distance."""
        values = self.comparable(case)[0].get(contestant)
        return statistics.median(values) if values else None

    def ratio(self, case: str) -> float | None:
        """Our median over the best of the others', as a geometric mean over the distances."""
        ratios = []
        for kind in self.comparable(case):
            medians = {name: statistics.median(values) for name, values in kind.items()}
            ours = medians.pop(self.subject, None)
            if not ours or not medians:
                return None
            ratios.append(ours / min(medians.values()))
        return statistics.geometric_mean(ratios)

    def sweeps(self) -> dict[str, dict[int, float]]:
        """The ratios by benchmark and size."""
        sweeps: dict[str, dict[int, float]] = {}
        for case in self.cases():
            benchmark, size = case.split(":")
            if ratio := self.ratio(case):
                sweeps.setdefault(benchmark, {})[int(size)] = ratio
        return sweeps

    def save(self, path: Path) -> None:
        """Writes it as JSON, with a line for each case."""
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self)).replace("], ", "],\n") + "\n")

    @staticmethod
    def load(path: Path) -> "Result":
        """Reads what `save` wrote."""
        return Result(**json.loads(path.read_text()))


def mean_ratio(sweep: dict[int, float]) -> float:
    """The geometric mean over the powers of two, since other sizes cluster around a few."""
    return statistics.geometric_mean(
        ratio for size, ratio in sweep.items() if size & (size - 1) == 0
    )


def label(case: str) -> str:
    """`latency 16K` for `latency:16384`."""
    name, _, size = case.partition(":")
    return name if size in ("", "0") else f"{name} {size_name(int(size))}"
