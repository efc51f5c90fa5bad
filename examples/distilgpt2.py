"""Generates text with distilgpt2, compiled by Heddle, and compares it with eager PyTorch's.

It needs `transformers`, which downloads the model. With no GPU it runs on the simulator.
"""

import time

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import heddle

NAME = "distilbert/distilgpt2"
device = "cuda" if torch.cuda.is_available() else "cpu"
tokenizer = AutoTokenizer.from_pretrained(NAME)
model = AutoModelForCausalLM.from_pretrained(NAME).to(device)
prompt = tokenizer("The weaver sat down at the loom and", return_tensors="pt").to(device)
greedy = {"max_new_tokens": 10, "do_sample": False, "pad_token_id": tokenizer.eos_token_id}

expected = model.generate(**prompt, **greedy)

start = time.perf_counter()
model.forward = torch.compile(model.forward, backend="heddle", options={"matmuls": True})
with heddle.torch.report() as report:
    tokens = model.generate(**prompt, **greedy)

print(tokenizer.decode(tokens[0]))
print(report)
assert torch.equal(tokens, expected), f"eager PyTorch gave {tokenizer.decode(expected[0])!r}"
print(f"The same tokens as eager PyTorch, in {time.perf_counter() - start:.0f} s with compiling")
