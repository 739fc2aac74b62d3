import pytest

from deepregister.errors import InputError
from deepregister.files.tables import read_numbers, read_table, write_table


def table(tmp_path, text, required=("a", "b")):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8", newline="")
    return read_table(tmp_path / "t.csv", required)


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1.5,-1204.25\n",
        "\ufeffA;B\r\n1,5;-1204,25\r\n",
        "Study, first visit;\n\n a ; b \n;\n1,5;-1.204,25\n;\n",
        'sep=,\nb,a\n"-1,204.25",1.5\n',
        "A (mm)\tB [mm]\t\n15e-1\t−1\u00a0204.25\t\n",
        'a,b\n# a comment\n"1,5","-1204,25"',
    ],
)
def test_spreadsheets_habits_give_the_same_numbers(tmp_path, text):
    assert read_numbers(table(tmp_path, text), "ab") == [[1.5, -1204.25]]


@pytest.mark.parametrize(
    "text, cause",
    [
        ("a,b\n1,5,2,5\n", "line 2: 4 cells for 2 columns"),
        ('a,b\n1.5,"1,204"\n', "different decimal marks"),
        ("a,b\n1,2\n1,inf\n", "line 3: b is 'inf', not a number"),
        ("a,b,a\n1,2,3\n", "two columns are named a"),
        ("a (cm),b (cm)\n1,2\n", "no header line with the columns a, b"),
    ],
)
def test_doubt_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_numbers(table(tmp_path, text), "ab")


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\né,1\n", encoding="cp1252")
    with pytest.raises(InputError, match="not UTF-8"):
        read_table(tmp_path / "t.csv", "ab")


def test_paths_are_relative_to_the_table(tmp_path):
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/a 1.nii").touch()
    (row,) = table(tmp_path, "Fixed;Moving;Fixed Labels\nscans\\a 1.nii;gone.nii;\n", ["fixed"])
    assert row.path("fixed") == tmp_path / "scans/a 1.nii"
    assert row.path("fixed_labels") is None
    with pytest.raises(InputError, match=r"line 2: moving is gone\.nii"):
        row.path("moving")


@pytest.mark.parametrize(
    "text, written", [("a;=1+1", "a;'=1+1"), ("@a\t+b", "'@a\t'+b"), ("-3.5", "-3.5")]
)
def test_no_separator_uncovers_a_formula(tmp_path, text, written):
    write_table(tmp_path / "t.csv", ["a", "b"], [[1, text]])
    assert (tmp_path / "t.csv").read_text() == f"a,b\n1,{written}\n"
    assert read_table(tmp_path / "t.csv", "ab")[0].cells["b"] == text


def test_text_is_never_a_formula_and_reads_back_the_same(tmp_path):
    write_table(tmp_path / "t.csv", ["a", "b"], [["=1+1", -2.5]])
    assert (tmp_path / "t.csv").read_text() == "a,b\n'=1+1,-2.5\n"
    assert read_table(tmp_path / "t.csv", "ab")[0].cells == {"a": "=1+1", "b": "-2.5"}


def test_rs_na_is_no_file_unless_one_has_that_name(tmp_path):
    (tmp_path / "t.csv").write_text('"","scan","labels"\n"1","na",NA\n"2","#N/A",\n')
    rows = read_table(tmp_path / "t.csv", ["scan"])
    assert [row.path(column) for row in rows for column in ("scan", "labels")] == [None] * 4
    (tmp_path / "na").mkdir()
    assert rows[0].path("scan") == tmp_path / "na"
