"""What became of each case. Standard library only, so that Slicer's own process can hold it."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

STATUSES = ERROR, NO_MATCH, REGISTERED, NOT_RUN = "error", "no match", "registered", "not run"
# The best evidence first; the sign makes lower values worse.
RANKING_MEASURES = {"landmarks_after_mm": -1, "dice_after": 1, "match_score": 1}


@dataclass(frozen=True)
class CaseResult:
    """`measures` has those columns of `summary.csv` that apply to the case."""

    name: str
    fixed: Path | None
    moving: Path | None
    folder: Path
    status: str = NOT_RUN
    message: str = ""
    measures: dict[str, float] = field(default_factory=dict)
    reused: bool = False  # from an earlier run

    @property
    def ranked_by(self) -> str | None:
        return next((name for name in RANKING_MEASURES if name in self.measures), None)


@dataclass(frozen=True)
class BatchResult:
    """`cases` are in the order of the table or folder."""

    cases: tuple[CaseResult, ...]
    table: Path
    report: Path

    @property
    def succeeded(self) -> bool:
        return all(case.status == REGISTERED for case in self.cases)

    @property
    def stopped(self) -> bool:
        return any(case.status == NOT_RUN for case in self.cases)

    @property
    def message(self) -> str:
        reused = sum(case.reused for case in self.cases)
        return self.tally + f" An earlier run had done {reused} of them." * bool(reused)

    @property
    def tally(self) -> str:
        counts = Counter(case.status for case in self.cases)
        others = {
            "did not match": counts[NO_MATCH],
            "could not be run": counts[ERROR],
            "left for the next run": counts[NOT_RUN],
        }
        rest = "".join(f"; {count} {text}" for text, count in others.items() if count)
        return f"{counts[REGISTERED]} of {len(self.cases)} cases registered{rest}."

    @property
    def worst_first(self) -> list[CaseResult]:
        """By status, then by where a case stands among all that have its best measure."""
        ladders = {
            name: sorted(sign * case.measures[name] for case in self.cases if name in case.measures)
            for name, sign in RANKING_MEASURES.items()
        }

        def standing(case: CaseResult) -> float:
            if not (name := case.ranked_by):
                return 0
            value = RANKING_MEASURES[name] * case.measures[name]
            return (bisect_left(ladders[name], value) + 0.5) / len(ladders[name])

        return sorted(self.cases, key=lambda case: (STATUSES.index(case.status), standing(case)))
