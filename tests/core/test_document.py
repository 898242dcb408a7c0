import pytest

from seatrial.core.attempts import Attempt, append_attempt, read_attempts
from seatrial.core.document import DamagedFileError
from seatrial.core.errors import SeatrialError
from seatrial.core.result import Measurement, now
from seatrial.core.spec import Spec


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b'{"format": 1}', b"\xff\xfe\xfd"])
def test_a_damaged_file_is_named(tmp_path, content):
    (tmp_path / "spec.json").write_bytes(content)
    with pytest.raises(DamagedFileError, match=r"spec\.json is not a valid spec file"):
        Spec.load(tmp_path / "spec.json")


def test_a_later_format_is_not_mistaken_for_damage_and_measured_again(tmp_path):
    (tmp_path / "spec.json").write_text('{"format": 99}')
    with pytest.raises(SeatrialError, match="Upgrade Seatrial") as caught:
        Spec.load(tmp_path / "spec.json")
    assert not isinstance(caught.value, DamagedFileError)


@pytest.mark.parametrize("number", [float("nan"), float("inf")])
def test_a_measurement_is_a_finite_number(number):
    with pytest.raises(ValueError, match="finite"):
        Measurement(metric="rate", value=number, unit="B/s", better="higher")


def test_half_a_line_of_attempts_costs_no_other_line(tmp_path):
    attempt = Attempt(started=now(), hosts=("a",), spec="0", status="failed", cause="two\nlines")
    append_attempt(tmp_path, attempt)
    with (tmp_path / "attempts.jsonl").open("a") as file:
        file.write('{"started": "20')
    append_attempt(tmp_path, later := attempt.model_copy(update={"started": now()}))
    assert read_attempts(tmp_path) == [attempt, later]
