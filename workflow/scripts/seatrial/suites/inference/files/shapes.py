"""The published shapes of some models of Llama's architecture, to be filled with noise."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    heads: int
    key_heads: int
    inner_width: int
    vocabulary: int
    context_tokens: int
    tied: bool = False  # whether the output uses the embeddings' weights

    def tensors(self) -> Iterator[dict[str, tuple[int, ...]]]:
        """By transformers' names, a layer at a time."""
        width, inner, keys = self.width, self.inner_width, self.width // self.heads * self.key_heads
        yield {"model.embed_tokens.weight": (self.vocabulary, width), "model.norm.weight": (width,)}
        layer = {
            "input_layernorm": (width,),
            "post_attention_layernorm": (width,),
            **{f"self_attn.{x}_proj": (width, width) for x in "qo"},
            **{f"self_attn.{x}_proj": (keys, width) for x in "kv"},
            **{f"mlp.{x}_proj": (inner, width) for x in ("gate", "up")},
            "mlp.down_proj": (width, inner),
        }
        for number in range(self.layers):
            yield {f"model.layers.{number}.{name}.weight": sides for name, sides in layer.items()}
        if not self.tied:
            yield {"lm_head.weight": (self.vocabulary, width)}


SHAPES = {
    "tiny": Shape(4, 256, 4, 2, 768, 2048, 8192),
    "smollm2-135m": Shape(30, 576, 9, 3, 1536, 49152, 8192, tied=True),
    "llama3.2-1b": Shape(16, 2048, 32, 8, 8192, 128256, 131072, tied=True),
    "llama2-7b": Shape(32, 4096, 32, 32, 11008, 32000, 4096),
    "llama3.1-8b": Shape(32, 4096, 32, 8, 14336, 128256, 131072),
    "llama3.1-70b": Shape(80, 8192, 64, 8, 28672, 128256, 131072),
}
