import pytest
import yaml


def test_init_pins_the_organization_and_may_be_repeated(as_typed, tmp_path):
    as_typed("init Acme")
    sentinel = tmp_path / "mlpstorage-results/mlperf-results.yaml"
    content, text = yaml.safe_load(sentinel.read_text()), sentinel.read_text()
    assert (content["mlperf_results_version"], content["orgname"]) == (2, "Acme")
    assert "already" in as_typed("init Acme").out
    assert "is Acme's, not acme's" in as_typed("init acme", 2).errors
    assert sentinel.read_text() == text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("init .. new", "becomes the name of a folder"),
        ("init 'A B' new", "becomes the name of a folder"),
        ("init Acme unmounted/new", "does not exist"),
        ("init Acme used", "is not empty: it holds .notes"),
        ("init Acme used/.notes", "is not a folder"),
    ],
)
def test_init_refuses_and_writes_nothing(as_typed, tmp_path, line, message):
    (tmp_path / "used").mkdir()
    (tmp_path / "used/.notes").touch()
    assert message in as_typed(line, 2).errors
    assert not list(tmp_path.rglob("*.yaml"))


@pytest.mark.parametrize(
    ("text", "others"),
    [
        ("", {}),
        ("# mine\n", {}),
        ("\ufeff# mine\r\nresults_dir: /old\r\nsystemname: s", {"systemname": "s"}),
        ("{results_dir: /old, hosts: [a, b]}", {"hosts": ["a", "b"]}),
        ("results_dir:\n  /old\nsystemname: s\n", {"systemname": "s"}),
    ],
)
def test_init_records_the_default_and_keeps_the_users_other_keys(as_typed, tmp_path, text, others):
    (config := tmp_path / ".config/mlpstorage/config.yaml").parent.mkdir(parents=True)
    config.write_text(text)
    as_typed("init Acme 'my: runs'")
    assert yaml.safe_load(config.read_text()) == others | {"results_dir": f"{tmp_path}/my: runs"}
    assert ("# mine" in config.read_text()) == ("# mine" in text)


def test_a_damaged_config_file_is_kept(as_typed, tmp_path):
    (config := tmp_path / ".config/mlpstorage/config.yaml").parent.mkdir(parents=True)
    config.write_text("hosts: [a\n")
    assert "config.yaml is not valid YAML" in as_typed("init Acme new", 2).errors
    assert config.read_text() == "hosts: [a\n"
    assert not (tmp_path / "new").exists()
