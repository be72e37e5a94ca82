"""Writes a tokenizer and Parquet rows in the current folder, and prints what the trainers' own functions pay."""

import importlib.util
import json
import runpy
import sys
from pathlib import Path

import pyarrow
import pyarrow.parquet
import tokenizers
from trl import rewards

texts = json.load(sys.stdin)
words = ["<eos>", "<unk>", *sorted({word for text in texts["trl"] for word in text.split()})]
tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
Path("words").mkdir()
tokenizer.save("words/tokenizer.json")
Path("words/tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<eos>"}')

prompt = [{"role": "user", "content": "Half of one?"}]
solutions = [r"$\frac{1}{2}$", r"$\frac{1}{2}$", "no formula"]
rows = [{"prompt": prompt, "solution": each} for each in solutions]
pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), "trl.parquet")
batch = {
    "completions": [[{"role": "assistant", "content": text}] for text in texts["trl"]],
    "completion_ids": [[*tokenizer.encode(text).ids, 0] for text in texts["trl"]],
    "solution": solutions,
}
functions = [
    rewards.think_format_reward,
    rewards.accuracy_reward,
    rewards.reasoning_accuracy_reward,
    rewards.get_cosine_scaled_reward(max_len=20),
    rewards.get_repetition_penalty_reward(ngram_size=2),
    rewards.get_soft_overlong_punishment(max_completion_len=12, soft_punish_cache=8),
]

row = {"prompt": prompt, "data_source": "openai/gsm8k", "reward_model": {"style": "rule", "ground_truth": "1200"}}
pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), "verl.parquet")
# Importing verl itself needs torch.
gsm8k = Path(importlib.util.find_spec("verl").origin).parent / "utils" / "reward_score" / "gsm8k.py"
compute_score = runpy.run_path(str(gsm8k))["compute_score"]
paid = {
    "trl": list(zip(*(function(**batch) for function in functions), strict=True)),
    "verl": [compute_score(text, "1200") for text in texts["verl"]],
    "gsm8k": str(gsm8k),
}
print(json.dumps(paid))
