import pytest

from tests.gpu.figures import by_gpu


@pytest.mark.parametrize("provider", ["PyTorch", "OrtGenAI", "llama-cpp"])
def test_each_runtime_answers_on_a_gpu(site, first, provider):
    """The weights are random, so nothing is downloaded."""
    for module in ("transformers", "requests"):
        pytest.importorskip(module)
    cases = site.plan({"inference": {"models": "random:smollm2-135m", "providers": provider}})
    site.measure(cases["fetch"])
    result = site.measure(cases["llm"])
    if result.status == "not run" and provider != "PyTorch":
        pytest.skip(result.reason)
    (figures,) = by_gpu(result, first)
    assert figures["token_rate"] > 0
