import sys

import pytest

triton = pytest.importorskip("triton")

INTERPRETED = """
import torch
from seatrial.suites.node.memory import kernel

for count in (1, kernel.BLOCK - 1, kernel.BLOCK, 3 * kernel.BLOCK + 7):
    source, target = torch.randint(1, 2**31, (count,)).int(), torch.zeros(count + 9).int()
    kernel.copy(target[:count], source)
    print(target[:count].equal(source) and not target[count:].any())
"""


@pytest.mark.parametrize(
    ("target", "assembly", "binary", "store"),
    [
        (("cuda", 90, 32), "ptx", "cubin", "st.global"),
        (("hip", "gfx942", 64), "amdgcn", "hsaco", "global_store"),
    ],
)
def test_the_copy_compiles_for_each_maker(tmp_path, monkeypatch, target, assembly, binary, store):
    from triton.backends.compiler import GPUTarget

    from seatrial.suites.node.memory import kernel

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    signature = {"source": "*i32", "target": "*i32", "count": "i32", "block": "constexpr"}
    source = triton.compiler.ASTSource(kernel.copy_block, signature, {"block": kernel.BLOCK})
    made = triton.compile(source, target=GPUTarget(*target)).asm
    assert made[binary].startswith(b"\x7fELF")
    assert store in made[assembly]


def test_the_copy_is_right_in_the_interpreter_and_stays_in_its_bounds(site):
    site.environment["TRITON_INTERPRET"] = "1"
    assert site.run(sys.executable, "-c", INTERPRETED).split()[-4:] == ["True"] * 4
