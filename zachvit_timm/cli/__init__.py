"""The `zachvit` command: parse, call, print. Commands import their libraries only when they run."""
