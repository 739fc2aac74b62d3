"""The terminal's lines on checks, structures and sequences, from the content of `result.json`."""

from typing import Any

from .terminal import say

MOST_ROWS = 20


def print_findings(summary: dict[str, Any]) -> None:
    if (guides := summary["guides"]) and guides["count"]:
        say("Guides", f"{guides['count']}, missed by {guides['largest_miss_mm']:.2f} mm at most")
    if (landmarks := summary["landmarks"]) and landmarks["steered"]:
        say(
            "Note",
            f"Landmarks left out of the errors, as a guide lies on them: {landmarks['steered']}.",
        )
    if consistency := summary["consistency"]:
        text = "nothing to compare"
        if consistency["mean_mm"] is not None:
            text = "mean {mean_mm:.2f} mm, 95 % within {p95_mm:.2f} mm, max {max_mm:.2f} mm"
        failed = "; the reverse registration FAILED" * (not consistency["reverse_succeeded"])
        say("Round trip", text.format(**consistency) + failed)
    structures = summary["structures"] or []
    _print_rows(
        [
            (item["name"], _volume_change(item))
            for item in sorted(structures, key=lambda item: -abs(item["change_percent"]))
        ]
    )
    _print_checks(summary["checks"])


def print_sequence(summary: dict[str, Any]) -> None:
    say("Registered" if summary["succeeded"] else "FAILED", summary["message"])
    for note in summary["notes"]:
        say("Note", note)
    _print_rows(
        [
            (item["name"], _motion(item, summary["dimension"]))
            for item in sorted(summary["structures"], key=lambda item: -item["peak_to_peak_mm"])
        ]
    )
    _print_checks(summary["checks"])
    say("Time", f"{summary['seconds']:.2f} s")


def _volume_change(item: dict[str, Any]) -> str:
    text = "{change_percent:+z6.1f} %, Jacobian {jacobian_min:.2f} to {jacobian_max:.2f}"
    if item["fixed_ml"] is not None:
        text += ", {fixed_ml:.2f} -> {moving_ml:.2f} ml"
    return text.format(**item)


def _motion(item: dict[str, Any], dimension: int) -> str:
    scale, unit = (1000, "mm2") if dimension == 2 else (1, "ml")
    sizes = min(item["volumes_ml"]), max(item["volumes_ml"]), item["union_ml"]
    least, most, union = (f"{scale * size:.2f}" for size in sizes)
    travel = f"{item['peak_to_peak_mm']:5.1f} mm peak to peak"
    return f"{travel}, {least} to {most} {unit}, union {union} {unit}"


def _print_rows(rows: list[tuple[str, str]]) -> None:
    """Names come from files, and must not reach the terminal as control characters."""
    shown = [(repr(name)[1:-1], text) for name, text in rows[:MOST_ROWS]]
    width = max((len(name) for name, _ in shown), default=0)
    for number, (name, text) in enumerate(shown):
        say("" if number else "Structures", f"{name:<{width}}  {text}")
    if len(rows) > MOST_ROWS:
        say("", f"and {len(rows) - MOST_ROWS} that change less, in the report")


def _print_checks(checks: list[dict[str, Any]]) -> None:
    """Folds have a line of their own."""
    for number, check in enumerate(check for check in checks if check["unit"] == "mm"):
        text = "{name} {value:.2f} mm, tolerance {limit:g} mm".format(**check)
        say("" if number else "Checks", f"{'pass' if check['passed'] else 'FAIL'}  {text}")
