"""A training script with all of TRL's own reward functions. Neither torch nor datasets is installed."""

from datasets import load_dataset
from trl import GRPOConfig, GRPOTrainer
from trl.rewards import (
    accuracy_reward,
    get_cosine_scaled_reward,
    get_repetition_penalty_reward,
    get_soft_overlong_punishment,
    reasoning_accuracy_reward,
    think_format_reward,
)

GRPOTrainer(
    model="model",
    reward_funcs=[
        think_format_reward,
        accuracy_reward,
        reasoning_accuracy_reward,
        get_cosine_scaled_reward(max_len=20),
        get_repetition_penalty_reward(ngram_size=2),
        get_soft_overlong_punishment(max_completion_len=12, soft_punish_cache=8),
    ],
    args=GRPOConfig(reward_weights=[0.5, 2, 1, 1, 1, 1]),
    train_dataset=load_dataset("parquet", data_files="trl.parquet"),
).train()
