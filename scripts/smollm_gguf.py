"""Downloads SmolLM2-1.7B-Instruct, and writes it as a 4-bit GGUF file for llama.cpp. It needs no PyTorch.

python scripts/smollm_gguf.py FILE
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def downloaded(name: str) -> Path:
    return Path(hf_hub_download(MODEL, name))


def tensors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each tensor of a safetensors file. They are bfloat16, which is the upper half of a float32."""
    data = np.memmap(path, mode="r")
    start = 8 + int(data[:8].view("<u8")[0])
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if name != "__metadata__":
            first, last = (start + offset for offset in entry["data_offsets"])
            yield name, (data[first:last].view("<u2").astype("<u4") << 16).view("<f4").reshape(entry["shape"])


def describe(writer: gguf.GGUFWriter, config: dict) -> None:
    """Write the model's sizes and its tokeniser."""
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    tokeniser = json.loads(downloaded("tokenizer.json").read_bytes())
    vocabulary, special = tokeniser["model"]["vocab"], {each["id"] for each in tokeniser["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if number in special else kinds.NORMAL for number in range(len(vocabulary))])
    writer.add_token_merges(
        [each if isinstance(each, str) else " ".join(each) for each in tokeniser["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads(downloaded("tokenizer_config.json").read_bytes())["chat_template"])


def main(target: Path) -> None:
    if target.exists():
        return
    config, draft = json.loads(downloaded("config.json").read_bytes()), target.with_suffix(".part")
    writer = gguf.GGUFWriter(draft, "llama")
    describe(writer, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in tensors(downloaded("model.safetensors")):
        if re.search(r"[qk]_proj", name):  # llama.cpp rotates neighbouring pairs, where the original rotates halves.
            halves = weights.reshape(config["num_attention_heads"], 2, -1, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        forms = gguf.GGMLQuantizationType
        form = forms.F32 if weights.ndim == 1 else forms.Q8_0 if "embed" in name else forms.Q4_0
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(weights, form), raw_dtype=form)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    draft.rename(target)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
