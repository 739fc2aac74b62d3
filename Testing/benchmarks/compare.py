"""Accuracy and speed beside the peers: python Testing/benchmarks/compare.py

Finished pairs of tool and suite are kept in the results file, so an interrupted run goes on.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import known_warps
import numpy as np
import SimpleITK as sitk
from chart import draw_chart
from scoring import folded_voxels, score
from suites import SUITES, cases
from tools import TOOLS, VARIANTS

KNOWN_WARPS = {
    "trunk": known_warps.trunk,
    "multimodal": known_warps.multimodal,
    "large-motion": known_warps.large_motion,
}


def run_tool(tool, suite_cases, python, folder):
    """The file of each case's transform. A small pair goes first, untimed, to warm the process."""
    warm_up = cases("hippocampus", tuning=True)[0]
    outputs = [folder / f"{index}.h5" for index in range(len(suite_cases) + 1)]
    jobs = [
        [str(case.fixed), str(case.moving), str(output)]
        for case, output in zip([warm_up, *suite_cases], outputs, strict=True)
    ]
    (folder / "jobs").write_text(json.dumps(jobs))
    script = Path(__file__).with_name("tools.py")
    subprocess.run([python, script, tool, folder / "jobs"], check=True, stdout=subprocess.DEVNULL)
    return outputs[1:]


def measure(tool, suite_cases, python, folder):
    """One record for each case."""
    outputs = run_tool(tool, suite_cases, python, folder)
    records = [json.loads(output.with_suffix(".json").read_text()) for output in outputs]
    for case, output, record in zip(suite_cases, outputs, records, strict=True):
        if "error" not in record:
            transform = sitk.ReadTransform(output)
            record.update(score=score(case, transform), folded=folded_voxels(case, transform))
    return records


def summary(records):
    """The mean score and seconds, and all folded voxels; None if any pair failed."""
    if not records or any("error" in record for record in records):
        return None
    scores, seconds, folded = np.array([[r["score"], r["seconds"], r["folded"]] for r in records]).T
    return scores.mean(), seconds.mean(), int(folded.sum())


def cell(records):
    if not records:
        return "not run"
    if not (found := summary(records)):
        return f"fails on {sum('error' in record for record in records)} of {len(records)}"
    mean_score, seconds, folded = found
    return f"{mean_score:.3f}, {seconds:.3g} s" + (f", {folded:,} folded" if folded else "")


def print_table(results):
    suites = [suite for suite in (*SUITES, *KNOWN_WARPS) if suite in results]
    print("| | " + " | ".join(suites) + " |\n" + "|---" * (len(suites) + 1) + "|")
    for tool in TOOLS | VARIANTS:
        if any(tool in results[suite] for suite in suites):
            print(f"| {tool} | " + " | ".join(cell(results[s].get(tool)) for s in suites) + " |")


def print_leads(summaries):
    leads = []
    for suite, by_tool in summaries.items():
        peers = {tool: found for tool, found in by_tool.items() if tool != "DeepRegister"}
        if peers and "DeepRegister" in by_tool:
            seconds = by_tool["DeepRegister"][1]
            best = (min if cases(suite)[0].has_landmarks else max)(peers, key=lambda t: peers[t][0])
            fastest = min(peers, key=lambda tool: peers[tool][1])
            leads.append(peers[best][1] / seconds)
            print(
                f"{suite}: {peers[fastest][1] / seconds:.1f} times faster than the fastest peer "
                f"({fastest}), {leads[-1]:.1f} times than the most accurate ({best})"
            )
    if leads:
        print(f"Geometric mean against the most accurate: {np.exp(np.log(leads).mean()):.1f} times")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    all_suites = [*SUITES, *KNOWN_WARPS]
    parser.add_argument("--suites", nargs="*", choices=all_suites, default=list(SUITES))
    parser.add_argument("--tools", nargs="*", choices=[*TOOLS, *VARIANTS], default=list(TOOLS))
    parser.add_argument("--peer-python", default=sys.executable, help="a Python with the peers")
    parser.add_argument("--results", type=Path, default=Path("build/benchmark.json"))
    parser.add_argument("--again", action="store_true", help="measure what is kept already")
    parser.add_argument("--tuning", action="store_true", help="use the pairs for tuning")
    parser.add_argument("--chart", type=Path, help="where to draw accuracy against time")
    options = parser.parse_args()
    path = options.results.with_stem(options.results.stem + "-tuning" * options.tuning)
    path.parent.mkdir(parents=True, exist_ok=True)
    results = json.loads(path.read_text()) if path.exists() else {}
    for suite in options.suites:
        tools = [t for t in options.tools if options.again or t not in results.get(suite, {})]
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            if suite in KNOWN_WARPS and tools:
                suite_cases = [KNOWN_WARPS[suite](folder, seed=int(options.tuning))]
            elif tools:
                suite_cases = cases(suite, options.tuning)
            for tool in tools:
                is_ours = tool in ("DeepRegister", *VARIANTS)
                python = sys.executable if is_ours else options.peer_python
                results.setdefault(suite, {})[tool] = measure(tool, suite_cases, python, folder)
                path.write_text(json.dumps(results, indent=1))
                print(f"{suite}, {tool}: {cell(results[suite][tool])}", file=sys.stderr)
    summaries = {
        suite: {tool: found for tool in TOOLS if (found := summary(results[suite].get(tool)))}
        for suite in SUITES
        if suite in results
    }
    print_table(results)
    print_leads(summaries)
    if options.chart:
        draw_chart(summaries, options.chart)


if __name__ == "__main__":
    main()
