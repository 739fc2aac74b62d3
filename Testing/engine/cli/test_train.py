import json
import signal
from pathlib import Path

from deepregister.cli import train
from deepregister.networks.card import read_card
from deepregister.training.example import write_example_cohort

COMMAND = "train registration . -o m.safetensors --width 0.1 --spacing-mm 8 --no-affine-head"


def test_training_stops_on_ctrl_c_resumes_and_its_model_registers(shell, monkeypatch):
    write_example_cohort(Path())
    train_registration = train.train_registration

    def interrupted(*arguments, on_update, **options):
        def press_ctrl_c(update):
            if update["step"] > 0 and not options["should_stop"]():
                signal.raise_signal(signal.SIGINT)

        return train_registration(*arguments, on_update=press_ctrl_c, **options)

    with monkeypatch.context() as patch:
        patch.setattr(train, "train_registration", interrupted)
        assert shell(COMMAND)[0] == 130
    assert "--resume" in shell(COMMAND)[2]
    assert shell(f"{COMMAND} --resume --minutes 0.01 --notes resumed")[0] == 0
    assert "resumed" in read_card("m.safetensors").describe()

    fixed, moving = sorted(Path("images").iterdir())[:2]
    shell(f"register {fixed} {moving} --model m.safetensors --network-only -o out")
    stages = json.loads(Path("out/result.json").read_text())["stages"]
    assert [stage["name"] for stage in stages] == ["network"]
