"""The figures of one part, and what is derived from them."""

import json
import statistics
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from parts import size_name

Summary = Callable[[Sequence[float]], float]


@dataclass
class Result:
    """Every round's figures, by contestant and case. The last contestant is ours."""

    machine: str
    date: str
    versions: str
    rounds: int
    figures: dict[str, dict[str, list[float]]]

    @property
    def subject(self) -> str:
        """The contestant whose figures are the top of each ratio."""
        return list(self.figures)[-1]

    def cases(self) -> list[str]:
        """Every case that anyone has a figure for, in order."""
        return list(dict.fromkeys(case for mine in self.figures.values() for case in mine))

    def figure(self, contestant: str, case: str, summary: Summary = min) -> float | None:
        """One figure for all rounds."""
        values = self.figures[contestant].get(case)
        return summary(values) if values else None

    def ratio(self, case: str, summary: Summary = min) -> float | None:
        """Our figure over the best of the others'."""
        *others, ours = (self.figure(name, case, summary) for name in self.figures)
        best = min((figure for figure in others if figure), default=None)
        return ours / best if ours and best else None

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
