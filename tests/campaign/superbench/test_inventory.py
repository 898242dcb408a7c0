import pytest

from seatrial.campaign.superbench.inventory import from_file
from seatrial.core.errors import SeatrialError

INI = """\
; two racks
[gpus]
gpu[08:10]  # a range
spare ansible_host=gpu11 ansible_password=secret
[fleet:children]
gpus
[fleet:vars]
ansible_user = "ops"
[all:vars]
ansible_user=root
ansible_ssh_private_key_file=key
"""
YAML = """\
all:
  vars: {ansible_user: root, ansible_ssh_private_key_file: key}
  children:
    gpus:
      vars: {ansible_user: ops}
      hosts:
        gpu[08:10]:
        spare: {ansible_host: gpu11, ansible_password: secret}
"""


@pytest.fixture
def read(tmp_path):
    def run(text):
        (tmp_path / "hosts").write_bytes(text.encode())
        return from_file(tmp_path / "hosts")

    return run


@pytest.mark.parametrize("text", [INI, YAML, "\ufeff" + INI.replace("\n", "\r\n")])
def test_hosts_and_their_login_are_taken_and_no_password(read, text):
    found = read(text)
    assert found.cluster() == {"nodes": "gpu[08-11]", "ssh_user": "ops", "ssh_flags": ["-i", "key"]}
    assert found.ignored == ("password is ignored",)


def test_a_login_that_differs_between_remote_hosts_is_listed(read):
    assert read("localhost ansible_connection=local\na ansible_user=x").login == {"user": "x"}
    found = read("a ansible_user=x\nb ansible_user=y")
    assert (found.login, "user differs" in found.ignored[0]) == ({}, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[all]\n", "no host"),
        ("a b", "line 1"),
        ("a:2222", "has a port"),
        ("gpu[a:f]", "is not a host"),
        ("a ansible_host=-oProxyCommand", "starts with"),
        ("all:\n  hosts: [a]", "expected groups"),
    ],
)
def test_a_wrong_inventory_is_refused(read, text, message):
    with pytest.raises(SeatrialError, match=message):
        read(text)
