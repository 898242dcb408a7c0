import pytest

from tests.gpu.figures import on_each

PACKAGES = {"resnet18": "torchvision", "lstm": "torch"}


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        *(("resnet18", x) for x in ("fp32", "bf16")),
        *(("bert-base", x) for x in ("fp32", "fp16")),
        ("gpt2-small", "bf16"),
        *(("lstm", x) for x in ("fp16", "bf16")),
    ],
)
def test_each_family_trains_and_infers(site, first, name, precision):
    pytest.importorskip(PACKAGES.get(name, "transformers"))
    models = {"names": name, "precisions": precision, "modes": "device", "duration": "5 s"}
    (figures,) = on_each(site, first, "model-benchmarks", models=models)
    for action in ("train", "inference"):
        assert figures[f"pytorch-{name}/{precision}_{action}_throughput"] > 0


def test_running_out_of_device_memory_names_the_batch_size(site, first):
    pytest.importorskip("transformers")
    models = {"names": "bert-large", "precisions": "fp32", "modes": "device", "batch_size": 8192}
    assert "batch size of 8192" in site.refusal(site.node("model-benchmarks", models=models))
