"""Importing this registers `recsim_eval/Slate-v0` with Gymnasium. See docs/policies.md."""

try:
    import gymnasium
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'recsim_eval.gym needs Gymnasium. Install it with: pip install "recsim-eval[gym]"',
        name=error.name,
    ) from None

gymnasium.register(
    "recsim_eval/Slate-v0",
    entry_point="recsim_eval.gym.environments:SlateEnv",
    vector_entry_point="recsim_eval.gym.environments:SlateVectorEnv",
)
