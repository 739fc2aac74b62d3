import json

import pytest

from deepregister.errors import InputError
from deepregister.files.presets import read_preset, write_preset
from deepregister.settings import RegistrationSettings


def test_a_preset_gives_back_its_settings(tmp_path):
    settings = RegistrationSettings(until="affine", similarity="mind")
    write_preset(settings, tmp_path / "p.json")
    assert read_preset(tmp_path / "p.json") == settings


def test_a_model_is_found_beside_the_preset(tmp_path):
    (tmp_path / "m.safetensors").touch()
    (tmp_path / "p.json").write_text('{"settings": {"model": "m.safetensors"}}')
    assert read_preset(tmp_path / "p.json").model == str(tmp_path / "m.safetensors")


@pytest.mark.parametrize(
    "content, cause",
    [
        ({"until": "rigid"}, "not a preset"),
        ({"settings": {"untill": "rigid"}}, "no setting 'untill'"),
        ({"settings": {"refine": "false"}}, "must be of type bool"),
        ({"format_version": 2, "settings": {}}, "format version 2"),
    ],
)
def test_a_wrong_preset_is_refused(tmp_path, content, cause):
    (tmp_path / "p.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=cause):
        read_preset(tmp_path / "p.json")
