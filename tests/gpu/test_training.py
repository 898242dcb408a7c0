import pytest


@pytest.mark.parametrize("precision", ["fp32", "tf32", "bf16"])
def test_the_small_network_converges_on_all_gpus(site, devices, precision):
    entry = {"data_dir": str(site.folder), "runs": 1, "precision": precision}
    cases = site.plan({"time_to_train": entry})
    site.measure(cases["fields"])
    if (result := site.measure(cases["train"])).status == "not run" and precision == "tf32":
        pytest.skip(result.reason)
    conditions = result.one("time_to_train").conditions
    assert (conditions["ranks"], conditions["precision"]) == (len(devices), precision)


def test_fp32_keeps_the_bits_that_tf32_drops():
    """TF32 has ten bits of fraction, so it would round this input to 1."""
    import torch

    from seatrial.core.system.devices import allow_tf32

    allow_tf32(False)
    counts = torch.full((4, 64, 16, 16, 16), 1 + 2**-12, device="cuda")
    counts = counts.to(memory_format=torch.channels_last_3d)
    out = torch.nn.functional.conv3d(counts, torch.ones(64, 64, 3, 3, 3, device="cuda"))
    assert float(out.min()) == pytest.approx(64 * 27 * (1 + 2**-12), rel=5e-5)
