"""Tokenizers: each rewrites text so that cutting it at white space gives its tokens."""
