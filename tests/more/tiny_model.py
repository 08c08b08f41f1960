"""Writes a model that has a real vocabulary and next to no weights: python tiny_model.py VOCABULARY.gguf MODEL.gguf

A server reads thousands of tokens a second with it, and its tokenizer, template, window and cache are the real ones.
Whatever it is asked, it answers with the vocabulary's first token, so a test scripts the replies.
"""

import sys

import gguf
import numpy

WIDTH = 32
SQUARES = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")


def weights(tokens):
    embedding = numpy.ones((tokens, WIDTH))
    embedding[0] = 2
    norms = dict.fromkeys(["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"], numpy.ones(WIDTH))
    return {"token_embd": embedding} | norms | {f"blk.0.{name}": numpy.zeros((WIDTH, WIDTH)) for name in SQUARES}


def write(vocabulary, target):
    fields, model = gguf.GGUFReader(vocabulary).fields, gguf.GGUFWriter(target, arch="llama")
    sizes = {"context_length": 2**17, "block_count": 1, "embedding_length": WIDTH, "feed_forward_length": WIDTH}
    for name, size in (sizes | {"attention.head_count": 1}).items():
        model.add_uint32(f"llama.{name}", size)
    model.add_float32("llama.attention.layer_norm_rms_epsilon", 1e-6)
    for field in fields.values():
        if field.name.startswith("tokenizer."):
            model.add_key_value(field.name, field.contents(), *field.types)
    for name, values in weights(len(fields["tokenizer.ggml.tokens"].data)).items():
        model.add_tensor(f"{name}.weight", values.astype(numpy.float32))
    for part in (model.write_header_to_file, model.write_kv_data_to_file, model.write_tensors_to_file, model.close):
        part()


if __name__ == "__main__":
    write(*sys.argv[1:])
