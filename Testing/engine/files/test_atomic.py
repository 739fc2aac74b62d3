from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from deepregister.errors import InputError
from deepregister.files.atomic import atomic_file, atomic_folder, check_output


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="full"), atomic_file(tmp_path / "a") as staged:
        staged.write_text("half")
        raise OSError("full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_failed_folder_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), atomic_folder(tmp_path / "new/out") as staging:
        (staging / "a").write_text("whole")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_an_old_summary_never_vouches_for_new_files(tmp_path):
    (tmp_path / "summary").write_text("old")
    (tmp_path / "stuck").mkdir()  # like a file that Windows holds open
    with pytest.raises(OSError), atomic_folder(tmp_path, last="summary") as staging:
        for name in ("summary", "stuck"):
            (staging / name).write_text("new")
    assert not (tmp_path / "summary").exists()


def test_an_input_is_protected_under_any_name(tmp_path):
    (tmp_path / "a").touch()
    (tmp_path / "b").hardlink_to(tmp_path / "a")
    with pytest.raises(InputError, match="never overwritten"):
        check_output(tmp_path / "b", overwrite=True, inputs=[tmp_path / "a"])


@pytest.mark.parametrize(
    "name, cause",
    [
        ("a", "--overwrite"),
        (".", "is a folder"),
        ("a/b/c", "not a folder"),
        ("x" * 300, "cannot be written"),
    ],
)
def test_an_unusable_place_is_refused(tmp_path, name, cause):
    (tmp_path / "a").touch()
    with pytest.raises(InputError, match=cause):
        check_output(tmp_path / name, overwrite=False)


def test_jobs_side_by_side_may_share_a_new_parent(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        places = (tmp_path / f"new/out/{number}/a.txt" for number in range(400))
        assert list(pool.map(partial(check_output, overwrite=False), places)) == [None] * 400


def test_checking_leaves_no_trace(tmp_path):
    check_output(tmp_path / "new/out/a", overwrite=False)
    assert not list(tmp_path.iterdir())
