"""Training on arrays: the dataset, the plan, the teacher and the step. No spaCy."""
