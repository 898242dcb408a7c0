import random
import shlex

import pytest

from seatrial.analysis.evidence.redaction import Redactor


@pytest.mark.parametrize(
    "text",
    [
        "HF_TOKEN=hunter22",
        "export AWS_SECRET_ACCESS_KEY='hunter22 x'",
        '{"password": "hunter22"}',
        "Authorization: Bearer hunter22",
        "./serve --api-key hunter22",
        "https://me:hunter22@example.org/x",
        "https://example.org/x?a=1&X-Amz-Signature=hunter22",
        "using hf_hunter22hunter22hunter22",
    ],
)
def test_a_secret_is_known_by_its_form(text):
    assert "hunter22" not in Redactor().text(text)


@pytest.mark.parametrize(
    "text", ["time to first token: 45.2 ms", "max_tokens=128", "tokenizer: llama", "# size count"]
)
def test_figures_about_tokens_stay(text):
    assert Redactor().text(text) == text


def test_only_variables_that_tune_the_hardware_stay_in_a_spec():
    kept = {"NCCL_IB_HCA": "mlx5_0,mlx5_1", "SIZE": "4096"}
    env = kept | {"DB": "hunter2", "NCCL_LICENSE_KEY": "1234", "CUDA_URL": "http://a:b@c"}
    assert Redactor().content({"env": env}) == {"env": kept}


def test_a_value_on_a_launchers_line_goes_from_the_whole_log_however_it_is_quoted():
    for seed in range(50):
        value = "s" + "".join(random.Random(seed).choices("ab '\"$=\\;", k=12)) + "t"
        line = shlex.join(["ssh", "node1", shlex.join(["env", f"SITE_LOGIN={value}", "python"])])
        log = f"before {value}\n# 2026-01-01 00:00:00 UTC: {line}\nafter {value}\n"
        expected = "before [removed]\n# 2026-01-01 00:00:00 UTC: [removed]\nafter [removed]\n"
        assert Redactor().text(log) == expected


def test_a_nodes_name_is_no_secret():
    (redactor := Redactor(["gpu-node-01"])).learn({"MASTER_ADDR": "gpu-node-01"})
    assert redactor.text("gpu-node-01 is slow") == "gpu-node-01 is slow"


def test_a_heading_without_a_command_stays():
    log = "# 2026-01-01 00:00:00 UTC: the attempt begins\n"
    assert Redactor().text(log) == log
    assert "hunter2" not in Redactor().text(log.replace("\n", " -i hunter2\n"))
