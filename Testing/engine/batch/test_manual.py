import shlex
import shutil
from pathlib import Path

from deepregister.cli import main
from deepregister.files.images import read_image, write_image
from engine.test_docs import examples


def test_the_examples_of_the_page_on_cohorts(cohort, started):
    for target, source in (
        ("scans/p01", "base"),
        ("scans/p02", "a"),
        ("later/p01", "b"),
        ("later/p02", "c"),
    ):
        for kind in ("", "_seg"):
            write_image(read_image(f"scans/{source}{kind}.nrrd"), f"made/{target}{kind}.nii.gz")
    shutil.rmtree("scans")
    shutil.copytree("made", ".", dirs_exist_ok=True)
    Path("pairs.csv").write_text(examples("cohorts.md", "csv")[0])
    for line in examples("cohorts.md", "sh")[0].splitlines():
        assert main(shlex.split(line)[1:]) == 0, line
    exec(examples("cohorts.md", "python")[0], {})
    assert started == ["p01", "p02", "p02"]
