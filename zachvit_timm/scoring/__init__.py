"""Scores, intervals and figures from saved predictions. Nothing here needs a model."""
