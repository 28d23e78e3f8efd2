"""Using a trained model: predicting, evaluating, explaining and exporting."""
