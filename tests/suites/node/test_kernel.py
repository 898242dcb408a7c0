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
    pairs = [(torch.zeros(count + 9).int(), source + x) for x in range(3)]
    kernel.copier(source.device, [(target[:count], source) for target, source in pairs])()
    print(all(x[:count].equal(source) and not x[count:].any() for x, source in pairs))
"""


@pytest.mark.parametrize(
    ("target", "assembly", "binary", "store", "wide"),
    [
        (("cuda", 90, 32), "ptx", "cubin", "st.global", ".v4"),
        (("hip", "gfx942", 64), "amdgcn", "hsaco", "global_store", "_dwordx4"),
    ],
)
def test_the_copy_compiles_for_each_maker(
    tmp_path, monkeypatch, target, assembly, binary, store, wide
):
    from triton.backends.compiler import GPUTarget

    from seatrial.suites.node.memory import kernel

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    note = triton.compiler.ASTSource(kernel.note_address, {"entry": "*i64", "tensor": "*i32"})
    assert store in triton.compile(note, target=GPUTarget(*target)).asm[assembly]
    for function, signature in (
        (kernel.copy_block, {"source": "*i32", "target": "*i32"}),
        (kernel.copy_block_of_several, {"addresses": "*i64", "pairs": "i32"}),
    ):
        signature |= {"count": "i32", "block": "constexpr"}
        aligned = {(2,): [["tt.divisibility", 16]]}  # as Triton finds of `count` at a launch
        source = triton.compiler.ASTSource(function, signature, {"block": kernel.BLOCK}, aligned)
        made = triton.compile(source, target=GPUTarget(*target)).asm
        assert made[binary].startswith(b"\x7fELF")
        assert store in made[assembly]
    assert store + wide in made[assembly]  # Narrow stores would not fill a link.


def test_the_copy_is_right_in_the_interpreter_and_stays_in_its_bounds(site):
    site.environment["TRITON_INTERPRET"] = "1"
    assert site.run(sys.executable, "-c", INTERPRETED).split()[-8:] == ["True"] * 8
