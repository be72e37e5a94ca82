"""The overview of a training run: its rewards over time, and notes on rollouts that stand out."""
