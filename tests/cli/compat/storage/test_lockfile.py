from importlib import metadata

import pytest

YAML = f"PyYAML=={metadata.version('pyyaml')}"


def test_a_generated_lockfile_verifies_and_replaces_no_other_file(as_typed, tmp_path):
    as_typed("lockfile generate --output lock.txt")
    assert YAML.lower() in (tmp_path / "lock.txt").read_text().splitlines()
    as_typed("lockfile verify -l lock.txt --strict")
    (tmp_path / "requirements.txt").write_text("pyyaml==0.1")
    assert "did not write it" in as_typed("lockfile generate", 2).errors
    line = (
        "closed training unet3d run -at b200 -na 1 -cm 1 -dd d --verify-lockfile requirements.txt"
    )
    assert ", not 0.1" in as_typed(line, 1).errors


@pytest.mark.parametrize(
    ("text", "flags", "code"),
    [
        (f"\ufeff# a\r\n--index-url x\r\n{YAML} \\\r\n  --hash=sha256:0\r\n  # via b\r\n", "", 0),
        (f"{YAML}\nabsent==1 ; sys_platform == 'win32'", "", 0),
        (f"{YAML}\nabsent==1", "", 1),
        (f"{YAML}\nabsent==1", "--allow-missing", 0),
        ("pyyaml==0.1", "--skip PyYAML", 0),
        (YAML, "--strict", 1),
        ("pyyaml>=1", "", 2),
        ("# nothing", "", 2),
    ],
)
def test_verify_compares_the_pinned_versions(as_typed, tmp_path, text, flags, code):
    (tmp_path / "requirements.txt").write_bytes(text.encode())
    assert as_typed(f"lockfile verify {flags}", code).code == code
