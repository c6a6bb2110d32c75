# pip install datafog, and then run `turngate serve` in this folder, with ANTHROPIC_API_KEY set.
guards:
  private: {python: private.py}

aliases_only: true  # Without this, a client could ask for the target by its own name, which has no guard.
models:
  assistant:
    targets: [anthropic/claude-sonnet-5-5]
    guards: [private]
