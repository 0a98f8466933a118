"""What one request may ask. docs/server.md lists them."""

MAX_HEAD_BYTES = 64 << 10
MAX_BODY_BYTES = 8 << 20
MAX_LINES = 100_000
# Each token becomes an object, of some fifty times its own size.
MAX_EXPLAINED_CHARACTERS = 250_000
MAX_TEXT_CHARACTERS = 65_536
MAX_NAME_CHARACTERS = 1024
MAX_K = 10_000
MAX_GENERATED_LINES = 200
MAX_GENERATED_TOKENS = 10_000
# For each route in each worker.
THREADS = 8
MAX_UNDER_WAY = 256
