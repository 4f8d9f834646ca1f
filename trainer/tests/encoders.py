"""Prints the vectors of some texts by Transformers: with a real encoder, and a tiny one that it saves."""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer, BertConfig, BertModel

real, folder, *texts = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(real)

# No size fills the kernel's strips, and it pools by the first token.
torch.manual_seed(0)
sizes = dict(hidden_size=72, num_attention_heads=2, intermediate_size=50, num_hidden_layers=2)
tiny = BertModel(BertConfig(max_position_embeddings=40, **sizes)).eval()
for weights in tiny.parameters():
    weights.data += 0.2 * torch.randn_like(weights)
tiny.save_pretrained(folder)
tokenizer.save_pretrained(folder)
Path(folder, "modules.json").write_text('[{"type": "sentence_transformers.models.Pooling"}]')
Path(folder, "1_Pooling").mkdir()
Path(folder, "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')


def vector(model, text, limit, pooled):
    states = model(
        **tokenizer(text, truncation=True, max_length=limit, return_tensors="pt")
    ).last_hidden_state
    return torch.nn.functional.normalize(states[0, :pooled].mean(0), dim=0).tolist()


models = [(AutoModel.from_pretrained(real), 256, None), (tiny, 40, 1)]
print(json.dumps([[vector(model, text, limit, pooled) for text in texts] for model, limit, pooled in models]))
