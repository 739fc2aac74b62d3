import numpy as np
import pytest

from deepregister import InputError
from deepregister.training.cohort import find_cohort


def touch(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def table(folder, header, rows):
    touch(folder, [cell for row in rows for cell in row if cell.endswith(".nii")])
    (folder / "pairs.csv").write_text("\n".join([header, *map(";".join, rows)]))
    return folder / "pairs.csv"


def names_in(cohort, pairs):
    return {cohort.files[index].name for pair in pairs for index in pair}


def drawn(cohort):
    random = np.random.default_rng(0)
    return [cohort.draw(random) for _ in range(1000)]


@pytest.mark.parametrize("pattern", ["p{:02}_{}.nii.gz", "sub-{:02}_ses-{}_T1w.NRRD"])
def test_a_folder_is_split_by_subject(tmp_path, pattern):
    names = [pattern.format(number, visit) for number in range(30) for visit in ("ED", "ES")]
    touch(tmp_path / "images", names)
    cohort = find_cohort(tmp_path, seed=0)
    training, validation = (
        {name[: name.index("E")] for name in names_in(cohort, pairs)}
        for pairs in (drawn(cohort), cohort.validation_pairs)
    )
    assert (len(training), len(validation), training & validation) == (27, 3, set())
    assert all(fixed != moving for fixed, moving in drawn(cohort))


def test_only_the_first_channel_of_an_nnunet_folder_counts(tmp_path):
    names = [f"case_{case}_000{channel}.nii.gz" for case in range(4) for channel in range(2)]
    touch(tmp_path / "imagesTr", [*names, "._case_0_0000.nii.gz", "notes.txt"])
    assert [path.name for path in find_cohort(tmp_path, 0).files] == names[::2]


def test_scans_may_lie_in_the_folder_itself_or_be_dicom_folders(tmp_path):
    touch(tmp_path / "plain", ["a.mhd", "a.raw", "b.mha", "c.nii", "d.nrrd", "labels/a.nii"])
    touch(tmp_path / "plain", ["b_gt.nii.gz", "c.seg.nrrd", "d-label.nrrd"])
    touch(tmp_path / "dicom" / "images", [f"{name}/1.dcm" for name in "abcd"])
    for folder in ("plain", "dicom"):
        assert [path.stem for path in find_cohort(tmp_path / folder, 0).files] == list("abcd")


def test_a_table_is_split_by_its_subjects_and_by_shared_scans(tmp_path):
    rows = [[f"S{n // 2}", f"f{n}.nii", f"m{n}.nii"] for n in range(20)]
    rows += [["", f"m{n}.nii", f"later{n}.nii"] for n in range(20)]
    cohort = find_cohort(table(tmp_path, "Patient;Fixed;Moving", rows), 0)
    assert (cohort.subjects, len(cohort.validation_pairs)) == (10, 4)
    assert not names_in(cohort, drawn(cohort)) & names_in(cohort, cohort.validation_pairs)


def test_a_template_does_not_make_all_pairs_one_subject(tmp_path):
    rows = [["atlas.nii", f"m{n}.nii"] for n in range(10)]
    assert find_cohort(table(tmp_path, "fixed;moving", rows), 0).subjects == 10


def test_too_little_data_is_refused(tmp_path):
    touch(tmp_path, ["a.nii", "b.nii", "c.nii"])
    with pytest.raises(InputError, match="has 3 scans"):
        find_cohort(tmp_path, 0)
    with pytest.raises(InputError, match="is one image"):
        find_cohort(tmp_path / "a.nii", 0)
    with pytest.raises(InputError, match="at least two subjects"):
        find_cohort(table(tmp_path, "fixed;moving", [["a.nii", "b.nii"], ["b.nii", "a.nii"]]), 0)
    with pytest.raises(InputError, match="line 2: moving is empty"):
        find_cohort(table(tmp_path, "fixed;moving", [["a.nii", ""]]), 0)


@pytest.mark.parametrize(
    ("scan", "labels"),
    [
        ("images/{}.nii.gz", "labels/{}.nii.gz"),
        ("images/{}.nii.gz", "labels/{}.seg.nrrd"),
        ("imagesTr/{}_0000.nii.gz", "labelsTr/{}.nii.gz"),
        ("{}.v2.mha", "{}.v2_GT.nii"),
    ],
)
def test_labels_are_found_by_name_and_some_scans_may_have_none(tmp_path, scan, labels):
    touch(tmp_path, [*map(scan.format, "abcd"), *map(labels.format, "bd"), "a.v2_mask.nii"])
    expected = {1: tmp_path / labels.format("b"), 3: tmp_path / labels.format("d")}
    assert find_cohort(tmp_path, 0, with_labels=True).label_files == expected
    assert not find_cohort(tmp_path, 0).label_files


def test_labels_that_fit_no_scan_or_contradict_each_other_are_refused(tmp_path):
    touch(tmp_path, [*map("images/{}.nii".format, "abcd"), "labels/other.nii"])
    with pytest.raises(InputError, match="is named like a scan"):
        find_cohort(tmp_path, 0, with_labels=True)
    touch(tmp_path, ["labels/a.nii", "labels/a_seg.nrrd"])
    with pytest.raises(InputError, match=r"both labels of a\.nii"):
        find_cohort(tmp_path, 0, with_labels=True)
    rows = [["t.nii", "a.nii", "x.nii", ""], ["t.nii", "b.nii", "", "y.nii"]]
    header = "fixed;moving;fixed_labels;moving_labels"
    found = find_cohort(table(tmp_path, header, rows), 0, with_labels=True).label_files
    assert found == {0: tmp_path / "x.nii", 2: tmp_path / "y.nii"}
    rows[1][2] = "y.nii"
    with pytest.raises(InputError, match="other labels in an earlier row"):
        find_cohort(table(tmp_path, header, rows), 0, with_labels=True)
