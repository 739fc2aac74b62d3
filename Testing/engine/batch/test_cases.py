from pathlib import Path

import pytest

from deepregister.batch.cases import Case, find_cases
from deepregister.errors import InputError


def cases_of(folder, text, reference=None):
    (folder / "pairs.csv").write_text(text, "utf-8")
    return find_cases(folder / "pairs.csv", reference)


def test_a_table_as_a_spreadsheet_saves_it(tmp_path):
    text = (
        "\ufeffLung study;;;\r\n\r\nID;FIXED;Moving;Moving Labels;Moving frame\r\n"
        "Zoë 1;scans\\a b.nii;b.nii;;2,0\r\n;;;;\r\n007;c.nii;d.nii;d_seg.nii;\r\n"
    )
    first, second = cases_of(tmp_path, text)
    scans = {"fixed": tmp_path / "scans/a b.nii", "moving": tmp_path / "b.nii"}
    assert first == Case("Zoë 1", scans, {"moving": 2})
    assert (second.name, second.files["moving_labels"]) == ("007", tmp_path / "d_seg.nii")


@pytest.mark.parametrize(
    "rows, names",
    [
        (",a.nii.gz,B.NII\n,a.nii.gz,c.nii", ["B_to_a", "c_to_a"]),
        (",p1/a.nii,p1/b.nii\n,p2/a.nii,p2/b.nii", ["p1_b_to_a", "p2_b_to_a"]),
        ("p,a.nii,b.nii\nP,a.nii,c.nii\nq,a.nii,b.nii", ["p_b_to_a", "P_c_to_a", "q"]),
        ("p,a.nii,b.nii\np,a.nii,b.nii", ["p", "p_2"]),
    ],
)
def test_cases_get_the_shortest_names_that_tell_them_apart(tmp_path, rows, names):
    assert [case.name for case in cases_of(tmp_path, f"id,fixed,moving\n{rows}")] == names


def test_a_name_cannot_leave_the_output_folder_or_meet_another():
    names = ["../../x", "..", "a/b", "a\\b", "a:b", "a_b", "NUL", "x" * 300, "x" * 301, "p.", "p"]
    folders = [Case(name).folder_name for name in names]
    assert len(set(folders)) == len(names)
    assert all(Path(name).name == name and name[0] != "." and len(name) < 70 for name in folders)
    assert "NUL" not in folders and {"a_b", "p"} <= set(folders)


def test_a_bad_row_spoils_only_its_own_case(tmp_path):
    cases = cases_of(tmp_path, "fixed,moving,fixed_frame\na,,\na,b,first\na,~c.nii,\n")
    assert [case.problem for case in cases] == [
        "line 2: moving is empty",
        "line 3: fixed_frame is 'first', not a whole number",
        "",
    ]


def test_a_folder_gives_its_other_scans_with_their_labels(cohort):
    reference = Case(files={"fixed": cohort / "scans/base.nrrd"})
    (cohort / "scans/series").mkdir()
    (cohort / "scans/series/1").write_bytes(bytes(128) + b"DICM")
    (cohort / "scans/notes").mkdir()
    cases = find_cases(cohort / "scans", reference)
    assert [case.name for case in cases] == ["a", "b", "c", "series"]
    assert {role: path.name for role, path in cases[1].files.items()} == {
        "fixed": "base.nrrd",
        "fixed_labels": "base_seg.nrrd",
        "moving": "b.nrrd",
        "moving_labels": "b_seg.nrrd",
    }


def test_two_fixed_scans_are_not_chosen_between(tmp_path):
    with pytest.raises(InputError, match="so does --reference"):
        cases_of(tmp_path, "fixed,moving\na,b\n", Case(files={"fixed": tmp_path / "c"}))
