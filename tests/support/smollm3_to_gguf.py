"""Converts the downloaded SmolLM3 for Ollama, at q8_0: python smollm3_to_gguf.py FOLDER OUT

Needs gguf and numpy.
"""

import json
import struct
import sys
from pathlib import Path

import gguf
import numpy as np

folder = Path(sys.argv[1])
config = json.loads((folder / "config.json").read_text())
tokenizer = json.loads((folder / "tokenizer.json").read_text())
heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}

writer = gguf.GGUFWriter(sys.argv[2], "smollm3")
writer.add_block_count(config["num_hidden_layers"])
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(heads["q_proj"])
writer.add_head_count_kv(heads["k_proj"])
writer.add_rope_freq_base(config["rope_theta"])
writer.add_rope_dimension_count(config["hidden_size"] // heads["q_proj"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_vocab_size(config["vocab_size"])
writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)

tokens = {n: (text, gguf.TokenType.NORMAL) for text, n in tokenizer["model"]["vocab"].items()}
for added in tokenizer["added_tokens"]:
    kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    tokens[added["id"]] = (added["content"], kind)
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smaug-bpe")
writer.add_token_list([tokens[n][0] for n in range(config["vocab_size"])])
writer.add_token_types([int(tokens[n][1]) for n in range(config["vocab_size"])])
writer.add_token_merges(
    [m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]]
)
writer.add_eos_token_id(config["eos_token_id"])
writer.add_add_bos_token(False)

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.SMOLLM3, config["num_hidden_layers"])
for path in sorted(folder.glob("*.safetensors")):
    with open(path, "rb") as file:
        size = struct.unpack("<Q", file.read(8))[0]
        header = json.loads(file.read(size))
    header.pop("__metadata__", None)
    data = np.memmap(path, mode="r", offset=8 + size)
    for key, entry in header.items():
        start, end = entry["data_offsets"]
        bfloat16 = np.array(data[start:end]).view(np.uint16)
        tensor = (bfloat16.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
        if count := heads.get(key.split(".")[-2]):  # the runtime pairs rotary halves differently
            halves = tensor.reshape(count, 2, tensor.shape[0] // count // 2, -1)
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        name = names.get_name(key, try_suffixes=(".weight",))
        if tensor.ndim == 1:
            writer.add_tensor(name, tensor)
        else:
            q8 = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(name, gguf.quants.quantize(tensor, q8), raw_dtype=q8)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
