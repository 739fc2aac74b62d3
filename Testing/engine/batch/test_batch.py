import csv
import os
import shutil
from pathlib import Path

import pytest
import SimpleITK as sitk

from deepregister import register_batch
from deepregister.batch import api, child
from deepregister.batch.outcomes import BatchResult, CaseResult
from deepregister.cli import main
from engine.helpers import all_contents

pytestmark = pytest.mark.usefixtures("cohort", "started")
QUICK = {"until": "rigid", "start": "headers"}


def run(**options):
    return register_batch("scans", "out", reference="scans/base.nrrd", **QUICK | options)


def rows():
    with Path("out/summary.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_bad_cases_are_recorded_first_and_the_rest_go_on(capfd):
    Path("scans/damaged.nii").write_text("not an image")
    Path("pairs.csv").write_text(
        "case,fixed,moving,fixed_labels,moving_labels\n"
        "good,scans/base.nrrd,scans/c.nrrd,scans/base_seg.nrrd,scans/c_seg.nrrd\n"
        "=1+1,scans/base.nrrd,Jane Doe/gone.nii\n"
        "<i>wrong labels,scans/base.nrrd,scans/a.nrrd,scans/base_seg.nrrd,scans/c_seg.nrrd\n"
        "damaged,scans/base.nrrd,scans/damaged.nii\n"
    )
    assert main(["batch", "pairs.csv", "-o", "out", "--until=rigid", "--start=headers"]) == 3
    assert "2 of 4 cases registered; 2 could not be run." in capfd.readouterr().out
    good, gone, wrong, damaged = rows()
    assert (gone["case"], gone["message"]) == ("'=1+1", "gone.nii does not exist")
    assert damaged["message"].startswith("damaged.nii cannot be read")
    assert [float(good[name]) for name in ("dice_before", "dice_after")] == pytest.approx(
        [45 / 48, 1], abs=1e-3
    )
    assert float(wrong["dice_after"]) == pytest.approx(46 / 48, abs=1e-3)
    transform = sitk.ReadTransform(f"out/{good['folder']}/transform.h5")
    assert transform.TransformPoint((30, 30)) == pytest.approx((33, 30), abs=0.1)
    page = Path("out/report.html").read_text("utf-8")
    table = page.partition("All cases")[2]
    places = [table.index(f">{name}<") for name in ("=1+1", "&lt;i&gt;wrong labels", "good")]
    assert places == sorted(places)
    assert "<i>" not in page and "Jane Doe" not in page


def test_a_rerun_does_what_is_missing_or_changed_and_keeps_what_it_replaces(started):
    run()
    first = all_contents("out")
    os.utime("scans/a.nrrd", (0, 0))
    assert all(case.reused for case in run().cases)
    assert (started, all_contents("out").keys()) == (["a", "b", "c"], first.keys())

    dates = Path("scans/b.nrrd").stat()
    shutil.copyfile("scans/a.nrrd", "scans/b.nrrd")
    os.utime("scans/b.nrrd", ns=(dates.st_atime_ns, dates.st_mtime_ns))
    shutil.rmtree("out/cases/c")
    assert run().succeeded
    assert started[3:] == ["b", "c"]
    (earlier,) = Path("out/earlier").iterdir()
    kept = all_contents(earlier)
    assert kept.items() <= first.items()
    assert {Path("summary.csv"), Path("cases/b/transform.h5")} <= kept.keys()

    run(until="fcm")
    assert started[5:] == ["a", "b", "c"]
    run(until="fcm", overwrite=True)
    assert (len(started), len(list(Path("out/earlier").iterdir()))) == (11, 2)


def test_a_case_that_was_corrected_by_hand_stays_corrected():
    run()
    line = "register scans/base.nrrd scans/a.nrrd -o out/cases/a --overwrite --until=fcm"
    assert main([*line.split(), "--start=headers", "--also-move=scans/a_seg.nrrd"]) == 0
    corrected = all_contents("out/cases/a")
    assert run().cases[0].reused
    assert all_contents("out/cases/a") == corrected and Path("preview.jpg") not in corrected
    run(overwrite=True)  # what followed the corrected transform must not pass for the new one's
    assert corrected.keys() - all_contents("out/cases/a").keys() == {Path("moved_a_seg.nrrd")}


def test_4d_scans_name_the_option_that_picks_their_frame():
    frames = [
        sitk.JoinSeries([sitk.ReadImage(f"scans/{name}.nrrd")]) for name in ("base", "a", "c")
    ]
    sitk.WriteImage(sitk.JoinSeries(frames), "cine.nii")
    sitk.WriteImage(frames[0], "still.nii")
    Path("cines.csv").write_text("id,moving,moving_frame\nall,cine.nii,NA\nown,cine.nii,1\n")
    line = "batch cines.csv --reference still.nii -o out --until=rigid --start=headers"
    assert main(line.split()) == 3
    assert "--moving-frame N" in rows()[0]["message"]
    assert main([*line.split(), "--moving-frame=2"]) == 0
    transforms = (sitk.ReadTransform(f"out/{row['folder']}/transform.h5") for row in rows())
    shifts_mm = [transform.TransformPoint((30, 30, 0))[0] - 30 for transform in transforms]
    assert shifts_mm == pytest.approx([3, 1], abs=0.1)


def test_a_stopped_batch_is_reported_and_goes_on_later(started):
    ended, shares = [], []
    stopped = run(
        on_case=ended.append,
        should_stop=lambda: bool(ended),
        progress=lambda _, share: shares.append(share),
    )
    assert (stopped.stopped, shares) == (True, [0, 1 / 3])
    assert [row["status"] for row in rows()] == ["registered", "not run", "not run"]
    assert run().succeeded


def test_a_case_whose_process_died_gets_one_more_try(started, monkeypatch):
    attempt = child._attempt

    def die_at_times(task):
        name = task.case.name
        return None if name == "a" or (name == "b" and started.count("b") == 1) else attempt(task)

    monkeypatch.setattr(child, "_attempt", die_at_times)
    assert [case.message for case in run().cases] == [api.DIED, "", ""]
    assert started == ["a", "b", "c", "a", "b"]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("scans -o out", "--reference"),
        ("scans/a.nrrd -o out", "is one image"),
        ("scans -o out --reference summary.csv", "cannot be read"),
        ("scans -o out --reference scans/a.nrrd --model gone.safetensors", "gone.safetensors"),
        ("summary.csv -o out --reference-mask scans/a.nrrd", "need --reference"),
        ("summary.csv -o out --jobs 0", "1 or more"),
        ("scans -o . --reference scans/a.nrrd", "exists already"),
        ("summary.csv -o . --overwrite", "is an input"),
        ("summary.csv -o old --overwrite", "among the results"),
    ],
)
def test_what_spoils_all_cases_is_refused_and_nothing_is_written(capfd, arguments, cause):
    Path("summary.csv").write_text("fixed,moving\nscans/a.nrrd,old/cases/b/warped.nii.gz\n")
    before = all_contents(".")
    assert main(["batch", *arguments.split()]) == 2
    assert cause in capfd.readouterr().err
    assert all_contents(".") == before


def test_cases_are_ranked_by_their_best_evidence():
    given = {
        "fine": ("registered", {"landmarks_after_mm": 1, "dice_after": 0.1, "match_score": 0.1}),
        "waiting": ("not run", {}),
        "far": ("registered", {"landmarks_after_mm": 9, "match_score": 0.9}),
        "middling": ("registered", {"match_score": 0.5}),
        "unlike": ("no match", {"match_score": 0}),
        "broken": ("error", {}),
    }
    cases = tuple(
        CaseResult(name, None, None, Path(), status, measures=measures)
        for name, (status, measures) in given.items()
    )
    ranked = [case.name for case in BatchResult(cases, Path(), Path()).worst_first]
    assert ranked == ["broken", "unlike", "far", "middling", "fine", "waiting"]
