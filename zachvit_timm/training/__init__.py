"""Training. `run` has the steps of `train`, in order."""
