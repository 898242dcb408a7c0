import pytest

from tests.gpu.figures import by_gpu, by_precision, on_each


def test_every_precision_has_a_burst_and_a_sustained_rate(site, devices, parts):
    import torch

    result = site.measure(site.node("gemm-flops"))
    assert not [x for x in result.warnings if "could not keep" in x]
    for figures in by_gpu(result, parts):
        burst, sustained = by_precision(figures), by_precision(figures, "sustained_")
        assert burst.keys() == sustained.keys() >= {"fp64", "fp32", "fp16", "int8"}
        assert all(0 < sustained[name] <= 1.1 * burst[name] for name in burst), figures
        assert burst["fp16"] > burst["fp32"]
        assert ("fp4" in burst) != any(x.startswith("fp4") for x in result.details["not_run"])
        if devices[0].kind == "cuda":
            assert ("fp4" in burst) == (torch.cuda.get_device_capability(0) >= (10, 0))


def test_gpus_are_loaded_at_once_unless_they_are_to_take_turns(site, parts):
    if len(parts) < 2:
        pytest.skip("this machine has one GPU")

    def took_s(**more):
        case = site.node("gemm-flops", precisions="bf16", gemm_duration="4 s", **more)
        by_gpu(result := site.measure(case), parts)
        return (result.provenance.finished - result.provenance.started).total_seconds()

    assert took_s(gpus_at_once=False) - took_s() > 2 * (len(parts) - 1)


def test_tf32_is_on_only_where_it_is_named_even_under_tunable_op(site, nvidia, first):
    env = {"PYTORCH_TUNABLEOP_ENABLED": 1, "PYTORCH_TUNABLEOP_TUNING": 0}
    env["TORCH_ALLOW_TF32_CUBLAS_OVERRIDE"] = 1
    node = {"benchmarks": "gemm-flops", "precisions": ["fp32", "tf32"]}
    result = site.measure(site.plan({"env": env, "node": node})["gemm-flops"])
    rates = by_precision(*by_gpu(result, first))
    if "tf32" not in rates:
        pytest.skip(result.details["not_run"][0])
    assert rates["tf32"] > 1.3 * rates["fp32"]


@pytest.mark.parametrize(
    ("name", "count"), [("cublas-function", 19), ("cudnn-function", 18), ("matmul", 1)]
)
def test_every_shape_is_timed(site, first, name, count):
    assert {len(figures) for figures in on_each(site, first, name)} == {count}


def test_the_burn_in_runs_on_every_gpu(site, parts):
    for figures in on_each(site, parts, "gpu-burn"):
        assert any(metric.startswith("fp16") for metric in figures)


def test_one_wrong_element_fails_the_case(site):
    site.plant(
        "import torch\nmm = torch.mm\ntorch.mm = lambda *a, **k: mm(*a, **k)[-1, -1].add_(99)"
    )
    assert "product is right" in site.refusal(site.node("gemm-flops", precisions="fp16"))
