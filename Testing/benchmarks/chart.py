"""The benchmark's picture: accuracy against time, a panel for each suite."""

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from suites import cases
from tools import TOOLS

MARKERS = dict(zip(TOOLS, "*osD^v", strict=True))


def draw_chart(summaries, path):
    figure = Figure(figsize=(2.5 * len(summaries), 3.1), layout="constrained")
    handles = {}
    all_axes = figure.subplots(1, len(summaries), squeeze=False)[0]
    for axes, (suite, by_tool) in zip(all_axes, summaries.items(), strict=True):
        for tool, (score, seconds, _) in by_tool.items():
            size = 200 if tool == "DeepRegister" else 40
            color = f"C{list(TOOLS).index(tool)}"
            handles[tool] = axes.scatter(seconds, score, size, color, MARKERS[tool])
        has_landmarks = cases(suite)[0].has_landmarks
        ylabel = "landmark error, mm" if has_landmarks else "Dice"
        axes.set(title=suite, xscale="log", xlabel="seconds a pair", ylabel=ylabel)
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
        axes.xaxis.set_major_formatter("{x:g}")
        axes.margins(0.15)
        axes.yaxis.set_inverted(has_landmarks)  # better is up and to the left in every panel
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=6, frameon=False)
    figure.savefig(path, dpi=90)
