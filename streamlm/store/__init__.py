"""The only part that knows LMDB: transactions, the manifest, and runs as stored values."""
