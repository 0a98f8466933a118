"""Arrays in, arrays out: the kernels that count, write, search and merge runs. docs/format.md has the layout."""
