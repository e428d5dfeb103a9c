"""Download SmolLM2-135M-Instruct and convert it for llama.cpp. Tests use it to prove wiring, never quality."""

import json
import struct
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download

src = Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.safetensors"]))
target = Path(sys.argv[1])
target.parent.mkdir(exist_ok=True)
out = target.with_suffix(".part")
cfg, tok, tcfg = (
    json.loads((src / f"{n}.json").read_text("utf-8")) for n in ("config", "tokenizer", "tokenizer_config")
)
heads, kv_heads = cfg["num_attention_heads"], cfg["num_key_value_heads"]
w = gguf.GGUFWriter(out, "llama")
w.add_context_length(cfg["max_position_embeddings"])
w.add_embedding_length(cfg["hidden_size"])
w.add_block_count(cfg["num_hidden_layers"])
w.add_feed_forward_length(cfg["intermediate_size"])
w.add_head_count(heads)
w.add_head_count_kv(kv_heads)
w.add_rope_freq_base(cfg["rope_theta"])
w.add_rope_dimension_count(cfg["hidden_size"] // heads)
w.add_layer_norm_rms_eps(cfg["rms_norm_eps"])
w.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
vocab = sorted(tok["model"]["vocab"], key=tok["model"]["vocab"].get)
special = {t["content"] for t in tok["added_tokens"] if t["special"]}
w.add_tokenizer_model("gpt2")
w.add_tokenizer_pre("smollm")
w.add_token_list(vocab)
w.add_token_types([gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in vocab])
w.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tok["model"]["merges"]])
w.add_bos_token_id(cfg["bos_token_id"])
w.add_eos_token_id(cfg["eos_token_id"])
w.add_add_bos_token(False)
w.add_chat_template(tcfg["chat_template"])
names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, cfg["num_hidden_layers"])
raw = np.memmap(src / "model.safetensors", np.uint8, "r")
(n,) = struct.unpack("<Q", raw[:8])
for name, meta in json.loads(bytes(raw[8 : 8 + n])).items():
    if name == "__metadata__":
        continue
    assert meta["dtype"] == "BF16", meta
    lo, hi = (8 + n + o for o in meta["data_offsets"])
    t = (np.array(raw[lo:hi]).view(np.uint16).astype(np.uint32) << 16).view(np.float32).reshape(meta["shape"])
    if h := {"q_proj": heads, "k_proj": kv_heads}.get(name.split(".")[-2]):  # ggml interleaves RoPE pairs
        t = t.reshape(h, 2, -1, t.shape[1]).swapaxes(1, 2).reshape(t.shape)
    new = names.get_name(name, try_suffixes=(".weight",))
    if t.ndim == 1:
        w.add_tensor(new, t)
    else:
        q = gguf.GGMLQuantizationType.Q8_0
        w.add_tensor(new, gguf.quants.quantize(t, q), raw_dtype=q)
w.write_header_to_file()
w.write_kv_data_to_file()
w.write_tensors_to_file()
w.close()
out.replace(target)
