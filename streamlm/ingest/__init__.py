"""Learning: batches become runs, and runs are merged so that they stay few."""
