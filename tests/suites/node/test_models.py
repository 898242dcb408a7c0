import pytest
import torch

from seatrial.core.errors import SeatrialError
from seatrial.suites.node.models import networks
from seatrial.suites.node.models.names import MODELS, TRANSFORMERS
from tests.rigs.needs import without_gpu
from tests.rigs.site import every, value

# As torchvision and the models' papers give them; the transformers without their head.
PUBLISHED = """
resnet18 11689512 resnet34 21797672 resnet50 25557032 resnet101 44549160 resnet152 60192808
resnext50_32x4d 25028904 resnext101_32x8d 88791336 wide_resnet50_2 68883240
wide_resnet101_2 126886696 densenet121 7978856 densenet161 28681000 densenet169 14149480
densenet201 20013928 vgg11 132863336 vgg13 133047848 vgg16 138357544 vgg19 143667240
vgg11_bn 132868840 vgg13_bn 133053736 vgg16_bn 138365992 vgg19_bn 143678248 mnasnet0_5 2218512
mnasnet0_75 3170208 mnasnet1_0 4383312 mnasnet1_3 6282256 shufflenet_v2_x0_5 1366792
shufflenet_v2_x1_0 2278604 shufflenet_v2_x1_5 3503624 shufflenet_v2_x2_0 7393996
squeezenet1_0 1248424 squeezenet1_1 1235496 alexnet 61100840 mobilenet_v2 3504872
googlenet 6624904 inception_v3 23834568 bert-base 109482240 bert-large 335141888
gpt2-small 124439808 gpt2-medium 354823168 gpt2-large 774030080 gpt2-xl 1557611200 lstm 64131172
"""
# A wide ResNet is built by the same code as a ResNeXt.
SMALLEST = """
alexnet densenet121 googlenet inception_v3 mnasnet0_5 mobilenet_v2 resnet18 resnext50_32x4d
shufflenet_v2_x0_5 squeezenet1_1 vgg11 bert-base gpt2-small lstm
"""


def test_every_model_has_its_published_parameter_count():
    words, counts = PUBLISHED.split(), {}
    for name in MODELS:
        with torch.device("meta"):
            network = networks.build(name)
        weights = (network.body if name in TRANSFORMERS else network).parameters()
        counts[name] = str(sum(x.numel() for x in weights))
    assert counts == dict(zip(words[::2], words[1::2], strict=True))


def case(site, name, **more):
    settings = {"names": name, "precisions": "fp32", "modes": "device"} | more
    return site.node("model-benchmarks", models=settings)


@pytest.mark.parametrize("name", SMALLEST.split())
@pytest.mark.full
def test_the_smallest_of_each_family_trains_and_infers(site, measure_here, name):
    result = measure_here(case(site, name, batch_size=2 if name == "squeezenet1_1" else 1))
    for action in ("train", "inference"):
        step = every(result, f"pytorch-{name}/fp32_{action}_step_time")[0]
        rate = every(result, f"pytorch-{name}/fp32_{action}_throughput")[0]
        samples = step.conditions["batch_size"] * len(step.samples)
        assert rate.value == pytest.approx(samples / (sum(step.samples) / 1e3))
    assert any(check.name.startswith("it trains") for check in result.checks)


@without_gpu
@pytest.mark.full
def test_data_parallel_ranks_agree_and_the_slower_sets_the_time(site):
    site.plant(
        "import itertools, time, torch\nticks, d = itertools.count(), torch.distributed\n"
        "time.perf_counter = lambda: next(ticks) * (1 + (d.is_initialized() and d.get_rank()))"
    )
    result = site.measure(case(site, "squeezenet1_1", modes="data-parallel", batch_size=3))
    assert value(result, "pytorch-squeezenet1_1/fp32_train_step_time") == 2000
    assert value(result, "pytorch-squeezenet1_1/fp32_train_throughput") == 1.5
    assert "the ranks agree" in " ".join(check.name for check in result.checks)


@pytest.mark.parametrize(
    ("function", "wrong", "cause"),
    [
        ("torch.optim.SGD.step", lambda self: None, "0 tensors changed"),
        ("torch.nn.functional.cross_entropy", lambda x, y: x.sum() * float("nan"), "'it trains on"),
    ],
)
@pytest.mark.full
def test_training_that_does_not_train_fails(
    site, measure_here, monkeypatch, function, wrong, cause
):
    monkeypatch.setattr(function, wrong)
    with pytest.raises(SeatrialError, match=cause):
        measure_here(case(site, "squeezenet1_1"))


@without_gpu
@pytest.mark.full
def test_ranks_that_do_not_share_their_gradients_fail(site):
    site.plant("import torch\ntorch.nn.parallel.DistributedDataParallel = lambda x: x")
    assert "2 sets of weights" in site.refusal(case(site, "squeezenet1_1", modes="data-parallel"))


@pytest.mark.full
def test_running_out_of_memory_names_the_batch_size(site, measure_here, monkeypatch):
    def full(*_, **more):
        raise torch.OutOfMemoryError("Out of memory.")

    monkeypatch.setattr("torch.nn.functional.conv2d", full)
    cause = r"ran out of memory\. squeezenet1_1 in fp32 had a batch size of 5"
    with pytest.raises(SeatrialError, match=cause):
        measure_here(case(site, "squeezenet1_1", batch_size=5))


@pytest.mark.full
def test_without_its_package_a_model_is_not_run(site):
    site.plant("sys.modules['transformers'] = None")
    assert "transformers is not installed" in site.measure(case(site, "bert-base")).reason
