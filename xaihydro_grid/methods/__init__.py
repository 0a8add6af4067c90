"""The explanation methods: each is its options, its declared outputs and one call on a cell."""
