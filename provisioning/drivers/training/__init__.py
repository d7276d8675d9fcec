"""Readers of what a training job leaves behind. All of it is the job's own text, and none is trusted."""
